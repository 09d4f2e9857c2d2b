"""Read and write a data set that is stored as a directory of numbered parts."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ctrflow.artifacts.manifest import MAPPABLE_SUFFIX

PART_ROWS = 1 << 19
PAGE_ROWS = 1 << 16
RowMask = NDArray[np.bool_] | None
"""True for each selected row. None selects all rows."""


def get_part_path(directory: Path, part_index: int) -> Path:
    return directory / f"part-{part_index:05d}.parquet"


def write_part(directory: Path, part_index: int, table: pa.Table) -> None:
    """Write a Parquet part."""
    directory.mkdir(exist_ok=True)
    encoded_names = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
    integer_names = [field.name for field in table.schema if pa.types.is_integer(field.type)]
    # Building new dictionaries and statistics would more than double the write time.
    pq.write_table(
        table,
        get_part_path(directory, part_index),
        compression="lz4",
        use_dictionary=encoded_names,
        use_byte_stream_split=integer_names,
        dictionary_pagesize_limit=1 << 30,
        write_statistics=False,
        write_batch_size=PAGE_ROWS,
        max_rows_per_page=PAGE_ROWS,
    )


def write_mappable_part(directory: Path, part_index: int, table: pa.Table) -> None:
    """Write an uncompressed Arrow part, for a data set that is read several times by column."""
    directory.mkdir(exist_ok=True)
    table = pa.table(list(map(_narrow_indices, table.columns)), table.column_names)
    path = get_part_path(directory, part_index).with_suffix(MAPPABLE_SUFFIX)
    with pa.ipc.new_file(path, table.schema) as file:
        file.write_table(table)


def list_parts(directory: Path) -> list[Path]:
    return sorted(directory.glob("part-*"))


def read_part(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Read those of `columns` that the file has, or all columns.

    The index type of a dictionary may differ between parts.
    """
    if path.suffix != MAPPABLE_SUFFIX:
        with pq.ParquetFile(path) as file:
            return file.read(columns)
    table = _map_part(path)
    names = [name for name in columns or table.column_names if name in table.column_names]
    return table.select(names)


def read_row_range(path: Path, columns: list[str], start: int, stop: int | None = None) -> pa.Table:
    """Read rows `start` to `stop` of a Parquet part, without the row groups that precede them."""
    with pq.ParquetFile(path) as file:
        stop = file.metadata.num_rows if stop is None else stop
        sizes = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        offsets = np.cumsum([0, *sizes])
        first = int(np.searchsorted(offsets[:-1], start, "right")) - 1
        end = max(int(np.searchsorted(offsets, stop)), first + 1)
        table = file.read_row_groups(range(first, end), columns)
    return table.slice(start - offsets[first], stop - start)


def read_column_names(path: Path) -> list[str]:
    schema = _map_part(path).schema if path.suffix == MAPPABLE_SUFFIX else pq.read_schema(path)
    return list(schema.names)


def count_rows(path: Path) -> int:
    return int(
        (_map_part(path) if path.suffix == MAPPABLE_SUFFIX else pq.read_metadata(path)).num_rows
    )


def _map_part(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _narrow_indices(column: pa.ChunkedArray) -> pa.Array:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not pa.types.is_dictionary(array.type):
        return array
    index_type = pa.from_numpy_dtype(np.min_scalar_type(-len(array.dictionary) - 1))
    return array.cast(pa.dictionary(index_type, array.type.value_type), safe=False)


def read_columns(directory: Path, names: list[str] | None = None) -> pa.Table:
    """Read the columns in `names`, or all columns. Names that the data set lacks are ignored."""
    parts = (read_part(path, names) for path in list_parts(directory))
    return pa.concat_tables(parts, promote_options="permissive")


def read_column(directory: Path, name: str) -> pa.ChunkedArray:
    return read_columns(directory, [name])[name]


def read_array(directory: Path, name: str) -> NDArray[Any]:
    values: NDArray[Any] = read_column(directory, name).to_numpy()
    return values


def decode_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [
        column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        for column in batch
    ]
    return pa.record_batch(columns, batch.column_names)


def filter_batches(batches: Iterable[pa.RecordBatch], mask: RowMask) -> Iterator[pa.RecordBatch]:
    """Yield the selected rows. `mask` has one element per row of the concatenated `batches`."""
    end = 0
    for batch in batches:
        start, end = end, end + len(batch)
        if mask is None or mask[start:end].all():
            yield batch
        else:
            yield batch.filter(mask[start:end])


def group_into_parts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Yield tables of PART_ROWS rows, and a last one with the remaining rows."""
    buffered_batches: list[pa.RecordBatch] = []
    row_count = 0
    for batch in batches:
        buffered_batches.append(batch)
        row_count += batch.num_rows
        while row_count >= PART_ROWS:
            table = pa.Table.from_batches(buffered_batches)
            yield table[:PART_ROWS]
            buffered_batches = table[PART_ROWS:].to_batches()
            row_count -= PART_ROWS
    if row_count:
        yield pa.Table.from_batches(buffered_batches)
