"""Write a stream of batches atomically, in the format that the file extension specifies."""

import io
import itertools
import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.formats import Format, get_extension, get_format
from ctrflow.data.io.locations import Location
from ctrflow.data.io.partitions import decode_dictionaries
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.io.spreadsheets import write_xlsx
from ctrflow.data.io.streams import create_compressed_file
from ctrflow.errors import InputError

FORMULA_PATTERN = r"^(\s*[=@]|[\t\r]|\s*[+-].*[^\w.\s+-]|\s*[+-].*[^eE][+-])"
"""Text that a spreadsheet would evaluate. Signed numbers and ids such as -Xy_3 do not match."""


def require_replaceable(
    output_path: Path, data: Location, columns: Sequence[str], content_name: str
) -> None:
    """Raise InputError unless `output_path` is new, empty, or an earlier output with `columns`.

    `content_name`, such as "predictions", describes the output in the error message.
    """
    get_format(output_path)  # Rejects an unsupported extension before any work is done.
    if not output_path.exists():
        return
    advice = "choose another --out"
    if not output_path.is_file():
        raise InputError(f"{output_path} is not a regular file; {advice}")
    if data.is_direct and any(map(output_path.samefile, data.list_source_files())):
        raise InputError(f"{output_path} is an input file; {advice}")
    try:
        if output_path.stat().st_size:
            next(read_raw_batches([output_path], ColumnSelection(columns)), None)
    except InputError as error:
        raise InputError(
            f"{output_path} exists and contains no {content_name}; {advice}"
        ) from error


def write_rows(batches: Iterable[pa.RecordBatch], path: Path) -> None:
    """Write `batches`, of which there must be at least one. The first determines the schema."""
    batches = iter(batches)
    if get_format(path) is not Format.PARQUET:
        batches = map(decode_dictionaries, batches)
    if get_format(path) in (Format.DELIMITED, Format.XLSX):
        batches = map(_flatten_nested_columns, batches)
    first_batch = next(batches)
    later_batches = (_cast_batch(batch, first_batch.schema, path) for batch in batches)
    all_batches = itertools.chain([first_batch], later_batches)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with create_compressed_file(temporary_path) as stream:
            _write_batches(all_batches, first_batch.schema, path, stream)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _cast_batch(batch: pa.RecordBatch, schema: pa.Schema, path: Path) -> pa.RecordBatch:
    """Only a cast to string is allowed, because others can lose data: 007 would become 7."""
    for expected, actual in zip(schema, batch.schema, strict=True):
        if actual.type != expected.type and expected.type != pa.string():
            raise InputError(
                f"{path}: the type of column {expected.name} changes from {expected.type} "
                f"to {actual.type}"
            )
    return batch.cast(schema)


def _write_batches(
    batches: Iterator[pa.RecordBatch], schema: pa.Schema, path: Path, stream: pa.NativeFile
) -> None:
    file_format = get_format(path)
    if file_format in (Format.PARQUET, Format.FEATHER):
        is_parquet = file_format is Format.PARQUET
        with (pq.ParquetWriter if is_parquet else pa.ipc.new_file)(stream, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
    elif file_format is Format.JSON:
        encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
        for batch in batches:
            stream.write("".join(f"{encode(row)}\n" for row in batch.to_pylist()).encode())
    elif file_format is Format.XLSX:
        buffer = io.BytesIO()
        write_xlsx(batches, schema.names, path, buffer)
        stream.write(buffer.getvalue())
    else:
        names = _escape_formulas(pa.array(schema.names)).to_pylist()
        delimiter = "\t" if get_extension(path) == ".tsv" else ","
        for batch_index, batch in enumerate(batches):
            options = pyarrow.csv.WriteOptions(include_header=batch_index == 0, delimiter=delimiter)
            pyarrow.csv.write_csv(
                pa.record_batch([*map(_escape_formulas, batch.columns)], names), stream, options
            )


def _flatten_nested_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [
        _to_text(column) if pa.types.is_nested(column.type) else column for column in batch.columns
    ]
    return pa.record_batch(columns, batch.schema.names)


def _to_text(column: pa.Array) -> pa.Array:
    """A list of scalars becomes `a|b`, as multi-valued cells are read. Other nesting is JSON."""

    def format_value(value: Any) -> str | None:
        if value is None:
            return None
        is_list = isinstance(value, list)
        if is_list and not any(isinstance(element, list | dict | tuple) for element in value):
            parts = ["" if part is None else str(part) for part in value]
            if not any("|" in part for part in parts):
                return "|".join(parts)
        return json.dumps(value, ensure_ascii=False, default=str)

    return pa.array(map(format_value, column.to_pylist()), pa.string())


def _escape_formulas(column: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each string that matches FORMULA_PATTERN."""
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    return pc.replace_substring_regex(
        column.cast(pa.string()), FORMULA_PATTERN, r"'\1", max_replacements=1
    )
