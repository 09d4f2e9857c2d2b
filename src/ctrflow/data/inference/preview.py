"""Read the first rows of a table whose columns are not yet known."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.reader import read_raw_batches, validate_files
from ctrflow.errors import InputError

MAX_PREVIEW_CELLS = 4_000_000
MIN_DISTINCT_FRACTION = 0.1


def read_preview(paths: Sequence[Path], selection: ColumnSelection) -> tuple[RawBatch, bool]:
    """Return the first rows, and whether they are all rows.

    The first required column counts as the label. If the first rows have only one label, as in a
    sorted file, later rows with another label are added.
    """
    is_complete = True
    batches: list[RawBatch] = []
    seen_labels: set[str] = set()
    label = selection.required[0]
    validate_files(paths, selection)
    for batch in filter(len, read_raw_batches(paths, selection)):
        batch_labels = set(batch.read_categories([label])[0].unique().to_pylist())
        is_full = sum(map(len, batches)) * len(batch.columns) >= MAX_PREVIEW_CELLS
        is_complete &= not is_full
        if is_full and len(seen_labels) > 1:
            break
        if batches and batch.columns.keys() != batches[0].columns.keys():
            raise InputError(
                f"{batch.source}: its columns differ from those of {batches[0].source}"
            )
        if not is_full or batch_labels - seen_labels:
            batches.append(batch)
        seen_labels |= batch_labels
    if not batches:
        raise InputError(f"{paths[0]}: there are no data rows")
    columns = {name: _concatenate_column(batches, name) for name in batches[0].columns}
    row_numbers = np.concatenate([batch.row_numbers for batch in batches])
    return replace(batches[0], columns=columns, row_numbers=row_numbers), is_complete


def read_text_column(
    paths: Sequence[Path], order: Sequence[str], encoding: str, label: str, name: str
) -> Iterator[pa.Array]:
    """Stream the column `name` of all rows."""
    selection = ColumnSelection(
        [label, name], (), label, [order] if order else [], encoding, numeric=()
    )
    return (batch.read_categories([name])[0] for batch in read_raw_batches(paths, selection))


def drop_duplicate_records(batch: RawBatch) -> RawBatch:
    """Keep the first row of each repeated record, so that an id column is unique.

    Equal rows only count as one record if some column is unique among the distinct rows.
    """
    columns = [column for column in batch.columns.values() if not pa.types.is_nested(column.type)]
    table = pa.table({str(index): column for index, column in enumerate(columns)})
    numbered_rows = table.append_column("row", [np.arange(len(batch))])
    distinct_rows = numbered_rows.group_by(table.column_names).aggregate([("row", "min")])
    distinct_count = len(distinct_rows)
    if not MIN_DISTINCT_FRACTION * len(batch) <= distinct_count < len(batch):
        return batch
    if all(len(distinct_rows[name].unique()) < distinct_count for name in table.column_names):
        return batch
    return batch.filter_rows(pa.array(np.isin(np.arange(len(batch)), distinct_rows["row_min"])))


def _concatenate_column(batches: Sequence[RawBatch], name: str) -> pa.Array:
    """If the batches' types differ, convert them to text, or to lists if any is nested."""
    arrays = [batch.columns[name] for batch in batches]
    if len({array.type for array in arrays}) == 1:
        return pa.concat_arrays(arrays)
    if any(pa.types.is_nested(array.type) for array in arrays):
        return pa.concat_arrays([batch.read_lists(name, "|") for batch in batches])
    return pa.concat_arrays([batch.read_text(name) for batch in batches])
