"""Stream the formats that store an Arrow schema, Parquet and Feather, as raw batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.decimal_separators import infer_typed_separators
from ctrflow.data.io.formats import has_parquet_magic
from ctrflow.data.io.raw_batch import RawBatch, get_batch_size
from ctrflow.data.io.streams import explain_read_errors, get_compression, open_bytes
from ctrflow.data.io.total_rows import skip_total_row


def read_parquet(path: Path, selection: ColumnSelection) -> Iterator[RawBatch]:
    with explain_read_errors(path), _open_seekable(path) as stream:
        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
        source_names = _match_names(file.schema_arrow.names, path, selection)
        batches = file.iter_batches(
            get_batch_size(len(source_names)),
            columns=list(set(source_names.values())),
            use_threads=False,
        )
        yield from skip_total_row(_to_raw_batches(batches, source_names, path, selection))


def read_feather(path: Path, selection: ColumnSelection) -> Iterator[RawBatch]:
    with explain_read_errors(path), _open_seekable(path) as stream:
        file = pa.ipc.open_file(stream)
        source_names = _match_names(file.schema.names, path, selection)
        batch_size = get_batch_size(len(source_names))
        batches = (
            batch[start : start + batch_size]
            for batch in map(file.get_batch, range(file.num_record_batches))
            for start in range(0, len(batch), batch_size)
        )
        yield from skip_total_row(_to_raw_batches(batches, source_names, path, selection))


def _open_seekable(path: Path) -> pa.NativeFile:
    """Open `path` for random access. An externally compressed file is decompressed into memory."""
    if get_compression(path) and not has_parquet_magic(path):
        with open_bytes(path) as stream:
            return pa.BufferReader(stream.read_buffer())
    return pa.OSFile(str(path))


def _match_names(header: Sequence[str], path: Path, selection: ColumnSelection) -> dict[str, str]:
    """Map each selected column's name to its name in `header`."""
    column_indices = selection.match_header(selection.rename_by_position(header), str(path))
    return {name: header[index] for name, index in column_indices.items()}


def _to_raw_batches(
    batches: Iterable[pa.RecordBatch],
    source_names: Mapping[str, str],
    path: Path,
    selection: ColumnSelection,
) -> Iterator[RawBatch]:
    first_row_number = 1
    for batch in batches:
        columns = {name: batch.column(source_name) for name, source_name in source_names.items()}
        yield RawBatch(
            str(path),
            columns,
            row_numbers=np.arange(len(batch)) + first_row_number,
            decimal_separators=infer_typed_separators(columns, selection),
            source_names=source_names,
        )
        first_row_number += len(batch)
