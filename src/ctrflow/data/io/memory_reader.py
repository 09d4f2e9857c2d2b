"""Read DataFrames, Arrow tables and Python mappings as raw batches."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.decimal_separators import infer_typed_separators
from ctrflow.data.io.python_records import convert_values, gather_values, group_keys
from ctrflow.data.io.raw_batch import RawBatch, get_batch_size
from ctrflow.errors import InputError

IN_MEMORY_SOURCE = "the rows"
"""The source name in error messages."""
MAX_SMALL_FRAME_ROWS = 64
"""A DataFrame up to this size is converted in one call, because selecting a column is slow."""

type ColumnValues = pa.Array | list[Any]
"""A typed array, or Python objects whose type is still to be inferred."""


def read_in_memory(rows: Any, selection: ColumnSelection) -> Iterator[RawBatch]:
    """`rows` is a DataFrame, an Arrow table, a mapping that is one row, or a list of mappings."""
    if isinstance(rows, Mapping):
        yield from _read_records([rows], selection)
    elif isinstance(rows, list | tuple):
        yield from _read_records(rows, selection)
    elif isinstance(rows, pa.Table) or (hasattr(rows, "iloc") and rows.ndim == 2):
        yield from _read_table(rows, selection)
    else:
        raise InputError(
            f"cannot read rows from a {type(rows).__name__}; "
            "pass a DataFrame, an Arrow table, a mapping or a list of mappings"
        )


def _read_records(records: Sequence[Any], selection: ColumnSelection) -> Iterator[RawBatch]:
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("each row must be a mapping from column names to values")
    if records:
        key_groups = list(group_keys(records).values())
        header = [str(keys[0]) for keys in key_groups]
        columns = {
            name: gather_values(records, key_groups[index])
            for name, index in selection.match_header(header, IN_MEMORY_SOURCE).items()
        }
        yield _create_batch(columns, 0, len(records), selection)


def _read_table(table: Any, selection: ColumnSelection) -> Iterator[RawBatch]:
    """`table` is an Arrow table or a DataFrame."""
    is_arrow = isinstance(table, pa.Table)
    header = list(map(str, table.column_names if is_arrow else table.columns))
    column_indices = selection.match_header(selection.rename_by_position(header), IN_MEMORY_SOURCE)
    batch_size = get_batch_size(len(column_indices))
    for start in range(0, len(table), batch_size):
        stop = min(start + batch_size, len(table))
        if is_arrow:
            values = [table[i][start:stop].combine_chunks() for i in column_indices.values()]
        elif len(table) <= MAX_SMALL_FRAME_ROWS:
            all_values = table.to_numpy(object)[start:stop].T.tolist()
            values = [all_values[i] for i in column_indices.values()]
        else:
            values = [_convert_series(table.iloc[start:stop, i]) for i in column_indices.values()]
        yield _create_batch(dict(zip(column_indices, values, strict=True)), start, stop, selection)


def _convert_series(series: Any) -> ColumnValues:
    if series.dtype == object:
        return series.tolist()
    column = pa.array(series)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _create_batch(
    columns: Mapping[str, ColumnValues], start: int, stop: int, selection: ColumnSelection
) -> RawBatch:
    """`columns` contains the rows from index `start` to `stop`."""
    numeric_names = set(selection.numeric or ()) if selection.dialect.decimal else set()
    arrays: dict[str, pa.Array] = {}
    # In a numeric column of mixed types, only the strings are evidence of a decimal separator.
    string_values: dict[str, pa.Array] = {}
    for name, values in columns.items():
        if not isinstance(values, list):
            arrays[name] = values
        elif name in numeric_names and _may_mix_numbers_and_text(values):
            strings = [value for value in values if isinstance(value, str)]
            string_values[name] = pa.array(strings, pa.string())
            arrays[name] = convert_values(list(map(_disambiguate_float, values)))
        else:
            arrays[name] = convert_values(values)
    return RawBatch(
        IN_MEMORY_SOURCE,
        arrays,
        row_numbers=np.arange(start, stop) + 1,
        decimal_separators=infer_typed_separators(arrays | string_values, selection),
    )


def _may_mix_numbers_and_text(values: list[Any]) -> bool:
    """Whether `values`, apart from None, are not all int, all float or all str."""
    types = set(map(type, values)) - {type(None)}
    return bool(types - {int}) and types not in ({float}, {str})


def _disambiguate_float(value: Any) -> Any:
    """In a column of mixed types, the float 1.234 becomes text, which must not be read as 1234."""
    is_ambiguous = isinstance(value, float | np.floating | Decimal) and str(value)[-4:-3] == "."
    return f"{value!s}0" if is_ambiguous else value
