"""Count each field's values by split. The counts of several tasks merge into those of one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ctrflow.arrays import count_bins
from ctrflow.concurrency import map_in_threads
from ctrflow.config.data import Columns
from ctrflow.data.io.partitions import read_part
from ctrflow.data.sample_parts import SamplePart
from ctrflow.data.schema import LABEL, SPLIT, SPLITS, get_feature_column
from ctrflow.data.short_strings import encode_strings, get_entry_indices
from ctrflow.resource_limits import count_threads
from ctrflow.tasks.classification.encoding import flatten_lists

ColumnParts = Iterable[tuple[pa.ChunkedArray, NDArray[np.int8]]]
"""A column's parts, each with its rows' split indices. No result depends on the part sizes."""
VALUE = "value"
MERGE_BATCH_SIZE = 1 << 22
"""The minimum number of rows that accumulate in count tables before these are merged."""
NORMALIZATION_SAMPLE_SIZE = 50_000
"""A field's normalization rule is inferred from this many of its first training values."""
COUNTING_BYTES_PER_ROW = 32
"""An upper estimate for a thread, which keeps one field's distinct values in memory."""


class NumberCounts(NamedTuple):
    values: NDArray[np.float32]
    """The distinct training values, in ascending order."""
    counts: NDArray[np.int64]
    row_counts: NDArray[np.int64]
    """For each split, the rows with a value and those without."""


class FieldCounter(Protocol):
    """The statistics of consecutive rows."""

    def estimate_thread_bytes(self) -> int:
        """Return the memory that counting one field may take."""

    def count_numbers(self, name: str) -> NumberCounts: ...

    def count_categories(self, name: str) -> Iterator[pa.Table]:
        """Yield tables of VALUE and a count for each split. A value may recur, and be null."""

    def read_training_values(self, name: str) -> Iterator[pa.Table]:
        """Yield VALUE and LABEL of at least the first NORMALIZATION_SAMPLE_SIZE training values."""


@dataclass(frozen=True)
class PartCounter:
    """Implements FieldCounter by reading rows."""

    parts: Sequence[SamplePart]

    def estimate_thread_bytes(self) -> int:
        return COUNTING_BYTES_PER_ROW * sum(len(part.assignments) for part in self.parts)

    def count_numbers(self, name: str) -> NumberCounts:
        return count_numbers(self._read_field(name))

    def count_categories(self, name: str) -> Iterator[pa.Table]:
        return count_categories(self._read_field(name))

    def read_training_values(self, name: str) -> Iterator[pa.Table]:
        for part, (column, splits) in zip(self.parts, self._read_field(name), strict=True):
            rows = np.flatnonzero(splits == 0)[:NORMALIZATION_SAMPLE_SIZE]
            values = column.take(rows)
            if pa.types.is_list(values.type):
                values, lengths = flatten_lists(values)
                rows = rows.repeat(lengths)
            labels = part.read_rows([LABEL])[LABEL].take(rows)
            yield pa.table({VALUE: values.cast(pa.string()), LABEL: labels})

    def _read_field(self, name: str) -> ColumnParts:
        for part in self.parts:
            yield part.read_rows([get_feature_column(name)])[0], part.assignments[SPLIT].to_numpy()


@dataclass(frozen=True)
class StoredCounter:
    """Implements FieldCounter on the files of `save_counts`."""

    directory: Path
    columns: Columns

    def save_counts(self, counter: FieldCounter) -> None:
        def save_field(name: str) -> None:
            if name in self.columns.numeric:
                arrays = counter.count_numbers(name)._asdict()
                np.savez(self._get_path(name, "numbers.npz"), allow_pickle=False, **arrays)
                return
            counts = accumulate_counts(counter.count_categories(name))
            first_values = take_first_values(counter.read_training_values(name))
            for suffix, table in (("counts.parquet", counts), ("first.parquet", first_values)):
                pq.write_table(table, self._get_path(name, suffix), use_dictionary=False)

        thread_count = count_threads(counter.estimate_thread_bytes())
        list(map_in_threads(save_field, self.columns.features, thread_count))

    def estimate_thread_bytes(self) -> int:
        row_counts = (pq.read_metadata(path).num_rows for path in self.directory.glob("*.parquet"))
        return 4 * COUNTING_BYTES_PER_ROW * int(max(row_counts, default=0))

    def count_numbers(self, name: str) -> NumberCounts:
        with np.load(self._get_path(name, "numbers.npz")) as arrays:
            return NumberCounts(**arrays)

    def count_categories(self, name: str) -> Iterator[pa.Table]:
        yield read_part(self._get_path(name, "counts.parquet"))

    def read_training_values(self, name: str) -> Iterator[pa.Table]:
        yield read_part(self._get_path(name, "first.parquet"))

    def _get_path(self, name: str, suffix: str) -> Path:
        """A field's name need not be a valid file name."""
        return self.directory / f"{self.columns.features.index(name)}-{suffix}"


def count_numbers(parts: ColumnParts) -> NumberCounts:
    row_counts, training_parts = np.zeros(2 * len(SPLITS), np.int64), [np.empty(0, np.float32)]
    for column, splits in parts:
        numbers = column.to_numpy()
        # Bin 0 holds the training rows that have a value.
        bins = 2 * splits + np.isnan(numbers)
        row_counts += count_bins(bins, len(row_counts))
        training_parts.append(np.compress(bins == 0, numbers))
    numbers = np.concatenate(training_parts)
    training_parts.clear()
    numbers.sort()
    ends = np.flatnonzero(np.append(numbers[1:] != numbers[:-1], True)[: len(numbers)])
    return NumberCounts(numbers[ends], np.diff(ends, prepend=-1), row_counts.reshape(-1, 2))


def merge_number_counts(first: NumberCounts, second: NumberCounts) -> NumberCounts:
    values, indices = np.unique(np.append(first.values, second.values), return_inverse=True)
    counts = np.bincount(indices, np.append(first.counts, second.counts)).astype(np.int64)
    return NumberCounts(values, counts, first.row_counts + second.row_counts)


def count_categories(parts: ColumnParts) -> Iterator[pa.Table]:
    """Yield each part's counts by split. The last row counts nulls."""
    for column, splits in parts:
        if pa.types.is_list(column.type):
            column, lengths = flatten_lists(column)
            splits = splits.repeat(lengths)
        values, bins = _encode_values(column)
        bins *= len(SPLITS)
        bins += splits
        counts = np.bincount(bins, minlength=len(values) * len(SPLITS))
        counts_by_split = counts.astype(np.uint32).reshape(len(values), -1).T
        yield pa.table({VALUE: values} | dict(zip(SPLITS, counts_by_split, strict=True)))


def accumulate_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """Return one row for each value of `tables`, in memory proportional to the result."""
    pending: list[pa.Table] = []
    for table in tables:
        pending.append(table)
        # Merging only when the row count has tripled keeps the total time linear.
        if sum(map(len, pending[1:])) > max(2 * len(pending[0]), MERGE_BATCH_SIZE):
            pending = [_merge_counts(pending)]
    return _merge_counts(pending)


def take_first_values(tables: Iterable[pa.Table]) -> pa.Table:
    """Return the first NORMALIZATION_SAMPLE_SIZE rows, without reading further tables."""
    selected = []
    for table in tables:
        selected.append(table)
        if sum(map(len, selected)) >= NORMALIZATION_SAMPLE_SIZE:
            break
    return pa.concat_tables(selected)[:NORMALIZATION_SAMPLE_SIZE]


def _merge_counts(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    values, ids = _encode_values(table[VALUE])
    sums = {
        split: np.bincount(ids, table[split], len(values)).astype(np.uint32) for split in SPLITS
    }
    return pa.table({VALUE: values} | sums)


def _encode_values(column: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.intp]]:
    """Return the distinct values, followed by null, and each row's index among them."""
    encoded = encode_strings(column)
    values = pa.concat_arrays([encoded.dictionary, pa.nulls(1, pa.string())])
    return values, get_entry_indices(encoded)
