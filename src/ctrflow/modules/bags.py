"""Lists of different lengths, one per example: how they are stored, and how a batch reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from ctrflow.arrays import PADDING


@dataclass(frozen=True)
class PackedLists:
    """A padded (rows, width) tensor of codes, stored without its padding.

    It has the methods of a tensor that select and move rows. A selection shares `values`.
    """

    values: Tensor
    starts: Tensor
    """Each row's offset in `values`."""
    lengths: Tensor
    width: int

    @classmethod
    def from_lengths(cls, values: Tensor, lengths: Tensor, width: int) -> Self:
        return cls(values, lengths.cumsum(0) - lengths, lengths, width)

    @classmethod
    def from_padded(cls, codes: Tensor) -> Self:
        is_value = codes != PADDING
        return cls.from_lengths(codes[is_value], is_value.sum(1), codes.shape[1])

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Self]) -> Self:
        values = torch.cat([part.list_entries()[1] for part in parts])
        return cls.from_lengths(values, torch.cat([part.lengths for part in parts]), parts[0].width)

    def list_entries(self) -> tuple[Tensor, Tensor]:
        """Return the row index and the value of each entry, row by row."""
        rows = torch.repeat_interleave(self.lengths)
        shifts = (self.starts + self.lengths - self.lengths.cumsum(0)).index_select(0, rows)
        indices = torch.arange(len(rows), device=self.device).add_(shifts)
        return rows, self.values.index_select(0, indices)

    def pad_rows(self) -> Tensor:
        columns = torch.arange(self.width, device=self.device)
        indices = (self.starts[:, None] + columns).clamp_(max=len(self.values) - 1)
        return self.values[indices].masked_fill_(columns >= self.lengths[:, None], PADDING)

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self), self.width])

    @property
    def itemsize(self) -> int:
        return self.values.itemsize

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def is_cpu(self) -> bool:
        return self.values.is_cpu

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def index_select(self, dim: int, rows: Tensor) -> Self:
        return self[rows]

    def split(self, size: int) -> Iterator[Self]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        values, starts, lengths = (
            tensor.to(device, non_blocking=non_blocking)
            for tensor in (self.values, self.starts, self.lengths)
        )
        return type(self)(values, starts, lengths, self.width)

    def pin_memory(self) -> Self:
        return replace(self, values=self.values.pin_memory())


class Bag(NamedTuple):
    """The entries of one list-valued field in a batch. Every example has at least one.

    A padded bag has the entry shape (examples, width), which does not depend on the data. A packed
    one has the entry shape (entries,), and its cost follows the real lengths.
    """

    ids: Tensor
    weights: Tensor
    """The reciprocal of the list's length, and 0 for padding."""
    lengths: Tensor  # (examples,)
    example_indices: Tensor | None = None
    """Of each entry, if the bag is packed."""

    @classmethod
    def from_lists(cls, lists: Tensor | PackedLists) -> Self:
        """Only a CPU gets a packed bag, because a GPU's scattered sums are not deterministic."""
        if isinstance(lists, PackedLists):
            if lists.is_cpu:
                rows, ids = lists.list_entries()
                return cls(ids, lists.lengths.reciprocal()[rows], lists.lengths, rows)
            lists = lists.pad_rows()
        is_value = lists != PADDING
        lengths = is_value.sum(1)
        return cls(lists.clamp(min=0), is_value / lengths[:, None], lengths)

    def sum_entries(self, values: Tensor) -> Tensor:
        """Map (*entry shape, size) to (examples, size)."""
        if self.example_indices is None:
            return values.sum(1)
        sums = values.new_zeros(len(self.lengths), values.shape[1])
        return sums.index_add(0, self.example_indices, values)

    def average_entries(self, values: Tensor) -> Tensor:
        return self.sum_entries(values * self.weights[..., None])

    def repeat_examples(self, values: Tensor) -> Tensor:
        """Map (examples, size) to a shape that broadcasts to (*entry shape, size)."""
        if self.example_indices is None:
            return values[:, None]
        return values.index_select(0, self.example_indices)

    def count_later_entries(self) -> Tensor:
        """Return the number of entries that follow each one in its list."""
        if self.example_indices is None:
            return self.lengths[:, None] - (self.weights > 0).long().cumsum(1)
        ends = self.lengths.cumsum(0)[self.example_indices]
        return ends - torch.arange(1, len(ends) + 1)
