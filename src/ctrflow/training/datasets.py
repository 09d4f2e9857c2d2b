"""Where training examples are stored, and the order in which an epoch visits them."""

import itertools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctrflow.modules.bags import PackedLists
from ctrflow.training.device import CPU
from ctrflow.training.examples import Examples

BLOCK_BYTES = 1 << 23
BLOCKS_PER_BUFFER = 32


class ShuffleBuffer(NamedTuple):
    """The rows `order` of `examples`. No batch spans two buffers."""

    examples: Examples
    order: Tensor

    def pin_memory(self) -> "ShuffleBuffer":
        arrays = [
            array.pin_memory() if array.is_cpu else array for array in self.examples.get_arrays()
        ]
        return ShuffleBuffer(self.examples.replace_arrays(arrays), self.order.pin_memory())

    def move_to(self, device: torch.device) -> "ShuffleBuffer":
        arrays = [array.to(device, non_blocking=True) for array in self.examples.get_arrays()]
        return ShuffleBuffer(
            self.examples.replace_arrays(arrays), self.order.to(device, non_blocking=True)
        )


class Dataset(ABC):
    buffer_sizes: list[int]
    """The row count of each shuffle buffer of an epoch."""

    @abstractmethod
    def read_head(self, row_count: int) -> Examples:
        """Return up to `row_count` examples, on the training device."""

    @abstractmethod
    def shuffle_epoch(self, generator: torch.Generator) -> Iterator[ShuffleBuffer]:
        """Yield each example once. Draws on the CPU, so that every device gets the same order."""


class MemoryDataset(Dataset):
    """Examples on the training device, shuffled as one buffer."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.buffer_sizes = examples, [len(examples.targets)]

    def read_head(self, row_count: int) -> Examples:
        return self.examples.take_rows(slice(row_count))

    def shuffle_epoch(self, generator: torch.Generator) -> Iterator[ShuffleBuffer]:
        yield ShuffleBuffer(self.examples, torch.randperm(*self.buffer_sizes, generator=generator))


class BlockDataset(Dataset):
    """Assigns each example to a random block, so every block is a uniform sample however the
    source was sorted. An epoch fills its shuffle buffers with blocks in a new random order.
    """

    def __init__(self, row_count: int, row_bytes: int) -> None:
        self.row_count = row_count
        # A power of two, so that the usual batch sizes divide a buffer.
        self.block_size = 1 << max(round(math.log2(BLOCK_BYTES / row_bytes)), 0)
        self.block_count = math.ceil(row_count / self.block_size)
        size = self.block_size * BLOCKS_PER_BUFFER
        self.buffer_sizes = [min(size, row_count - start) for start in range(0, row_count, size)]

    def assign_blocks(self, seed: int) -> NDArray[np.int32]:
        """Return each example's block index."""
        blocks = np.arange(self.block_count, dtype=np.int32).repeat(self.block_size)
        np.random.default_rng(seed).shuffle(blocks := blocks[: self.row_count])
        return blocks

    @abstractmethod
    def read_blocks(self, blocks: list[int], permutation: Tensor) -> ShuffleBuffer:
        """Return the concatenated rows of `blocks`, in the order `permutation`."""

    def shuffle_epoch(self, generator: torch.Generator) -> Iterator[ShuffleBuffer]:
        full_count = self.row_count // self.block_size
        blocks = torch.randperm(full_count, generator=generator).tolist()
        blocks += range(full_count, self.block_count)  # A partial block comes last.
        for index, size in enumerate(self.buffer_sizes):
            selected = blocks[index * BLOCKS_PER_BUFFER : (index + 1) * BLOCKS_PER_BUFFER]
            yield self.read_blocks(selected, torch.randperm(size, generator=generator))


class ResidentBlockDataset(BlockDataset):
    """The batches of a `DiskDataset`, from examples that are on the training device."""

    def __init__(self, examples: Examples, seed: int) -> None:
        super().__init__(len(examples.targets), examples.count_row_bytes())
        blocks = torch.from_numpy(self.assign_blocks(seed)).to(examples.targets.device)
        self.examples = examples
        self.block_rows = blocks.argsort(stable=True).cpu().split(self.block_size)

    def read_head(self, row_count: int) -> Examples:
        return self.examples.take_rows(slice(row_count))

    def read_blocks(self, blocks: list[int], permutation: Tensor) -> ShuffleBuffer:
        rows = torch.cat([self.block_rows[block] for block in blocks])
        return ShuffleBuffer(self.examples, rows[permutation])


class DiskDataset(BlockDataset):
    """Examples in `file`, of which at most three shuffle buffers are in memory."""

    def __init__(
        self,
        parts: Iterator[Examples],
        row_count: int,
        seed: int,
        file: IO[bytes],
        device: torch.device,
    ) -> None:
        first_part = next(parts)
        super().__init__(row_count, first_part.count_row_bytes())
        self.file, self.device = file, device
        self.is_packed = [isinstance(array, PackedLists) for array in first_part.get_arrays()]
        empty_arrays = first_part.take_rows(slice(0)).pad_lists().get_arrays()
        self.template = first_part.replace_arrays([array.clone() for array in empty_arrays])
        arrays = [array.numpy() for array in self.template.get_arrays()]
        self.record_dtype = np.dtype([("", array.dtype, array.shape[1:]) for array in arrays])
        self._write_blocks(itertools.chain([first_part], parts), self.assign_blocks(seed))

    def read_head(self, row_count: int) -> Examples:
        row_count = min(row_count, self.row_count)
        return Examples.concatenate_parts([self._read_rows(0, row_count)], row_count, self.device)

    def read_blocks(self, blocks: list[int], permutation: Tensor) -> ShuffleBuffer:
        parts = (self._read_rows(block * self.block_size, self.block_size) for block in blocks)
        return ShuffleBuffer(Examples.concatenate_parts(parts, len(permutation), CPU), permutation)

    def _read_rows(self, start: int, max_count: int) -> Examples:
        row_bytes = self.record_dtype.itemsize
        data = bytearray(os.pread(self.file.fileno(), max_count * row_bytes, start * row_bytes))
        records = np.frombuffer(data, self.record_dtype)
        names = self.record_dtype.names or ()
        arrays = zip((torch.from_numpy(records[n]) for n in names), self.is_packed, strict=True)
        return self.template.replace_arrays(
            [PackedLists.from_padded(array) if is_packed else array for array, is_packed in arrays]
        )

    def _write_blocks(self, parts: Iterable[Examples], blocks: NDArray[np.int32]) -> None:
        offsets, end = np.arange(self.block_count, dtype=np.int64) * self.block_size, 0
        for part in parts:
            start, end = end, end + len(part.targets)
            records = np.empty(end - start, self.record_dtype)
            arrays = part.pad_lists().get_arrays()
            for name, array in zip(self.record_dtype.names or (), arrays, strict=True):
                records[name] = array.numpy()
            counts = np.bincount(blocks[start:end], minlength=self.block_count)
            records = records.take(np.argsort(blocks[start:end], kind="stable"))
            for offset, group in zip(offsets, np.split(records, counts.cumsum()[:-1]), strict=True):
                self.file.seek(int(offset) * self.record_dtype.itemsize)
                self.file.write(group.view(np.uint8).data)
            offsets += counts
        self.file.flush()
