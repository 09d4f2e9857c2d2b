"""Pair the parts of a sample, or of one shard, with the splits of their rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io.partitions import (
    count_rows,
    decode_dictionaries,
    list_parts,
    read_columns,
    read_part,
    read_row_range,
)
from ctrflow.data.sampling import FIXED_ROWS_DIRECTORY
from ctrflow.data.schema import GROUP, ROW, SPLIT
from ctrflow.data.shards import SHARD_RANGES_FILE, ShardRanges, ShardSummary, offset_row_indices
from ctrflow.data.splitting import EXCLUDED


class SamplePart(NamedTuple):
    path: Path
    assignments: pa.Table
    """The split index of each included row and, if there is one, its group."""
    included_indices: pa.Array | None
    """The included rows of the file, if any are excluded."""
    row_offset: int = 0
    """Converts the file's ROW to an index in the source."""

    def read_rows(self, column_names: list[str] | None = None) -> pa.Table:
        table = read_part(self.path, column_names)
        if self.included_indices is not None:
            batches = table.take(self.included_indices).to_batches()
            table = pa.Table.from_batches(map(decode_dictionaries, batches))
        if self.row_offset and ROW in table.column_names:
            return offset_row_indices(table, self.row_offset)
        return table


def list_sample_parts(sample_directory: Path, split_directory: Path) -> list[SamplePart]:
    """Return the parts whose features the sample holds: of a sample of keys, the fixed splits."""
    if (sample_directory / SHARD_RANGES_FILE).exists():
        ranges = ShardRanges.load(sample_directory).by_first_file_index.values()
        start = max(shard_range.stop for shard_range in ranges)
        assignments = read_row_range(list_parts(split_directory)[0], [SPLIT, GROUP], start)
        sample_directory /= FIXED_ROWS_DIRECTORY
    else:
        assignments = read_columns(split_directory, [SPLIT, GROUP])
    parts, start = [], 0
    for path in list_parts(sample_directory):
        row_count = count_rows(path)
        parts.append(_create_part(path, assignments.slice(start, row_count)))
        start += row_count
    return [part for part in parts if len(part.assignments)]


def list_shard_parts(shard_directory: Path, split_directory: Path) -> list[SamplePart]:
    """Return the sampled rows of a shard. Only its range of the split is read."""
    first_file_index = read_summary(shard_directory, ShardSummary).first_file_index
    shard_range = ShardRanges.load(split_directory).by_first_file_index[first_file_index]
    assignments = read_row_range(
        list_parts(split_directory)[0], [ROW, SPLIT, GROUP], shard_range.start, shard_range.stop
    )
    sampled_rows = assignments[ROW].to_numpy() - shard_range.row_offset
    assignments, parts = assignments.drop_columns(ROW), []
    for path in list_parts(shard_directory):
        rows = read_part(path, [ROW])[ROW].to_numpy()
        start, stop = np.searchsorted(sampled_rows, [rows[0], rows[-1] + 1])
        indices = None
        if stop - start < len(rows):
            indices = pa.array(np.searchsorted(rows, sampled_rows[start:stop]))
        part = _create_part(path, assignments.slice(start, stop - start), indices)
        parts.append(part._replace(row_offset=shard_range.row_offset))
    return [part for part in parts if len(part.assignments)]


def _create_part(
    path: Path, assignments: pa.Table, sampled_indices: pa.Array | None = None
) -> SamplePart:
    """`assignments` has a row for each of `sampled_indices`, or for each row of the file."""
    is_included = assignments[SPLIT].to_numpy() != EXCLUDED
    if is_included.all():
        return SamplePart(path, assignments, sampled_indices)
    indices = pc.indices_nonzero(is_included)
    return SamplePart(
        path,
        assignments.take(indices),
        indices if sampled_indices is None else sampled_indices.take(indices),
    )
