"""Parse ranges of a source's files in parallel tasks, and read their outputs as one source."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.artifacts.manifest import create_atomic_directory, read_summary, write_manifest
from ctrflow.concurrency import map_in_threads
from ctrflow.config.base import BaseConfig
from ctrflow.config.data import Columns, Source
from ctrflow.data.io.cell_counts import sum_cell_counts
from ctrflow.data.io.partitions import (
    decode_dictionaries,
    group_into_parts,
    list_parts,
    read_part,
    write_part,
)
from ctrflow.data.labelled_source import (
    SIDE_TABLE_DIRECTORY,
    RowCounts,
    open_rows,
    read_part_labels,
    write_selected_rows,
    write_side_tables,
)
from ctrflow.data.repeated_records import replace_features_with_hash
from ctrflow.data.row_selection import StratifiedSelector
from ctrflow.data.schema import ROW
from ctrflow.errors import InputError
from ctrflow.resource_limits import count_threads

SHARD_RANGES_FILE = "shard_ranges.json"
"""In a sample of keys, and in its split."""


class ShardSummary(BaseConfig):
    first_file_index: int
    columns: Columns
    row_counts: RowCounts
    has_only_keys: bool = False


class ShardRange(BaseConfig):
    row_offset: int
    """The index in the source of the shard's first row."""
    start: int
    stop: int
    """With `start`, the range of the shard's rows in the sample."""


class ShardRanges(BaseConfig):
    by_first_file_index: dict[int, ShardRange]

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / SHARD_RANGES_FILE).read_bytes())


def write_shard(source: Source, rows_directory: Path, keys_directory: Path) -> None:
    """Write all rows of `source`, an element of `Source.list_shards()`, and their keys.

    The keys are what sampling and splitting read: every column but the features, and their hash.
    """
    with (
        create_atomic_directory(rows_directory) as directory,
        open_rows(source, rows_directory.parent) as rows,
    ):
        write_selected_rows(rows, None, directory)
        summary = ShardSummary(
            first_file_index=source.first_file_index,
            columns=rows.columns,
            row_counts=rows.row_counts,
        )
        write_manifest(directory, summary)
    with create_atomic_directory(keys_directory) as directory:
        parts = read_keys(list_parts(rows_directory), rows.columns)
        for part_index, part in enumerate(parts):
            write_part(directory, part_index, part)
        write_side_tables(rows.side_tables, directory)
        write_manifest(directory, summary.model_copy(update={"has_only_keys": True}))


def read_keys(paths: Sequence[Path], columns: Columns) -> Iterator[pa.Table]:
    def read_part_keys(path: Path) -> pa.Table:
        return replace_features_with_hash(read_part(path), columns)

    return map_in_threads(read_part_keys, paths, count_threads())


def require_all_shards(output_count: int, shard_count: int, action: str) -> None:
    """A runner omits a failed task from the outputs that it collects."""
    if output_count != shard_count:
        raise InputError(f"only {output_count} of {shard_count} shards could be {action}")


class ShardRows:
    """Implements SourceRows on the rows or the keys of all shards, which may be in any order."""

    def __init__(self, source: Source, directories: Sequence[Path]) -> None:
        require_all_shards(len(directories), len(source.list_shards()), "read")
        summaries = {directory: read_summary(directory, ShardSummary) for directory in directories}
        self._directories = sorted(directories, key=lambda path: summaries[path].first_file_index)
        self._summaries = [summaries[directory] for directory in self._directories]
        shard_counts = [summary.row_counts for summary in self._summaries]
        _validate_negative_labels(source, shard_counts)

        self.has_only_keys = self._summaries[0].has_only_keys
        self.columns = self._summaries[0].columns
        side_table_paths = list_parts(self._directories[0] / SIDE_TABLE_DIRECTORY)
        self.side_tables = list(map(read_part, side_table_paths))
        self.row_counts = RowCounts(
            row_count=sum(counts.row_count for counts in shard_counts),
            empty_row_count=sum(counts.empty_row_count for counts in shard_counts),
            cell_counts=sum_cell_counts(counts.cell_counts for counts in shard_counts),
        )

    def read_labels(self) -> Iterator[NDArray[np.int8]]:
        return read_part_labels(chain.from_iterable(map(list_parts, self._directories)))

    def read_parts(self, selector: StratifiedSelector | None) -> Iterator[pa.Table]:
        if selector is None:
            return self._read_reindexed_parts()
        batches = (batch for part in self._read_reindexed_parts() for batch in part.to_batches())
        # Decode, or the dictionaries would retain the categories of all excluded rows.
        return group_into_parts(map(decode_dictionaries, selector.filter_batches(batches)))

    def write_ranges(self, sample_directory: Path) -> None:
        """Record the range of each shard's rows in a sample that has no fixed splits yet."""
        row_offsets = np.cumsum([0, *(each.row_counts.row_count for each in self._summaries)])
        parts = (read_part(path, [ROW]) for path in list_parts(sample_directory))
        starts = np.sum([np.searchsorted(part[ROW], row_offsets) for part in parts], axis=0)
        ranges = {
            summary.first_file_index: ShardRange(
                row_offset=row_offsets[index], start=starts[index], stop=starts[index + 1]
            )
            for index, summary in enumerate(self._summaries)
        }
        text = ShardRanges(by_first_file_index=ranges).model_dump_json()
        (sample_directory / SHARD_RANGES_FILE).write_text(text, encoding="utf-8")

    def _read_reindexed_parts(self) -> Iterator[pa.Table]:
        """Yield all parts, with ROW converted from a shard's index to the source's."""
        row_offset = 0
        for directory, summary in zip(self._directories, self._summaries, strict=True):
            for part in map(read_part, list_parts(directory)):
                yield offset_row_indices(part, row_offset)
            row_offset += summary.row_counts.row_count


def offset_row_indices(part: pa.Table, row_offset: int) -> pa.Table:
    return part.set_column(part.column_names.index(ROW), ROW, pc.add(part[ROW], row_offset))


def _validate_negative_labels(source: Source, shard_counts: Sequence[RowCounts]) -> None:
    """Raise InputError if the shards use different label values for the negative class."""
    labels = {str(each.negative_label) for each in shard_counts if each.negative_label is not None}
    if len(labels) > 1:
        raise InputError(f"{source.name}: its files mix the labels {' and '.join(sorted(labels))}")
