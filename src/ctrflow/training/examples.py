"""Training examples as tensors."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctrflow.modules.bags import PackedLists


class Examples(NamedTuple):
    """Arrays on one device, all with one row per example."""

    features: tuple[Any, ...]
    """Tensors, and PackedLists for list-valued fields."""
    targets: Tensor
    weights: Tensor | None = None
    """Row weights, normalized to a mean of 1."""

    @classmethod
    def concatenate_parts(cls, parts: Iterable[Self], row_count: int, device: torch.device) -> Self:
        """Copy `parts`, which have `row_count` rows in all, into preallocated tensors."""
        end = 0
        for part in parts:
            if not end:
                outputs: list[Any] = [
                    []
                    if isinstance(array, PackedLists)
                    else array.new_empty(row_count, *array.shape[1:], device=device)
                    for array in part.get_arrays()
                ]
            start, end = end, end + len(part.targets)
            for array, values in zip(outputs, part.get_arrays(), strict=True):
                if isinstance(array, list):
                    array.append(values)
                else:
                    array[start:end] = values
        return part.replace_arrays(
            [
                PackedLists.concatenate_parts(array).to(device)
                if isinstance(array, list)
                else array
                for array in outputs
            ]
        )

    def get_arrays(self) -> list[Any]:
        return [*self.features, self.targets, *([] if self.weights is None else [self.weights])]

    def replace_arrays(self, arrays: Sequence[Any]) -> Self:
        feature_count = len(self.features)
        return type(self)(tuple(arrays[:feature_count]), *arrays[feature_count:])

    def take_rows(self, rows: NDArray[np.intp] | Tensor | slice) -> Self:
        return self.replace_arrays([array[rows] for array in self.get_arrays()])

    def select_rows(self, indices: Tensor) -> Self:
        """As `take_rows`, but faster for a tensor of indices."""
        return self.replace_arrays([array.index_select(0, indices) for array in self.get_arrays()])

    def pad_lists(self) -> Self:
        features = (x.pad_rows() if isinstance(x, PackedLists) else x for x in self.features)
        return self._replace(features=tuple(features))

    def count_row_bytes(self) -> int:
        """Count the bytes of a row whose lists are padded."""
        return sum(array.shape[1:].numel() * array.itemsize for array in self.get_arrays())
