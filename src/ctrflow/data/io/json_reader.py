"""Stream JSON Lines, or a JSON array of objects, as raw batches."""

import io
import json
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from ctrflow.config.data import normalize_column_name
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.decimal_separators import choose_native_separators
from ctrflow.data.io.python_records import convert_values, gather_values, group_keys
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.streams import open_bytes, read_lines
from ctrflow.data.io.total_rows import skip_total_row
from ctrflow.errors import InputError

BATCH_SIZE = 8192
MAX_ARRAY_LENGTH = 1 << 29
"""In characters. An array is parsed in memory."""
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=float)


def read_json(path: Path, selection: ColumnSelection) -> Iterator[RawBatch]:
    """Numbers are read as text, so that long ids keep their digits.

    A key that a record lacks is a missing value. A required key that all records lack is an error.
    """
    return skip_total_row(_read_batches(path, selection))


def _read_batches(path: Path, selection: ColumnSelection) -> Iterator[RawBatch]:
    array = _read_array(path, selection.encoding)
    all_records = _read_json_lines(path, selection.encoding) if array is None else array
    decimal_separators = choose_native_separators(selection)
    seen_keys: dict[str, str] = {}  # By normalized name.
    source_names: dict[str, str] = {}
    for block in batched(enumerate(all_records, start=1), BATCH_SIZE):
        records = {number: record for number, record in block if record is not None}
        key_groups = group_keys(records.values())
        seen_keys |= {normalized_name: keys[0] for normalized_name, keys in key_groups.items()}
        if not source_names:  # The first batch determines the columns of all batches.
            header = list(seen_keys.values())
            if len(block) == BATCH_SIZE:  # A required key may first occur in a later batch.
                header += [
                    name
                    for name in selection.required
                    if normalize_column_name(name) not in seen_keys
                ]
            column_indices = selection.match_header(header, str(path))
            source_names = {name: header[index] for name, index in column_indices.items()}
        columns = {}
        for name in source_names:
            keys = key_groups.get(normalize_column_name(name), [])
            columns[name] = convert_values(gather_values(records.values(), keys))
        yield RawBatch(
            str(path),
            columns,
            row_numbers=np.array(list(records), int),
            row_unit="record on line" if array is None else "record",
            decimal_separators=decimal_separators,
            skipped_row_count=len(block) - len(records),
            source_names=source_names,
        )
    selection.match_header(
        list(seen_keys.values()), str(path)
    )  # Rejects a key that never occurred.


def _read_array(path: Path, encoding: str) -> list[dict[str, Any]] | None:
    """Return None if the file does not start with an array."""
    with open_bytes(path) as stream:
        file = io.TextIOWrapper(stream, encoding)
        text = file.read(4096).lstrip("\ufeff")
        if not text.lstrip().startswith("["):
            return None
        text += file.read(MAX_ARRAY_LENGTH)
    if len(text) > MAX_ARRAY_LENGTH:
        raise InputError(
            f"{path}: a JSON array is limited to {MAX_ARRAY_LENGTH:,} characters; "
            "save it as JSON Lines"
        )
    try:
        records: list[Any] = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "nested too deeply"
        raise InputError(f"{path}: not one JSON array of objects: {cause}") from error
    for number, record in enumerate(records, start=1):
        if not isinstance(record, dict):
            raise InputError(f"{path}, record {number}: not a JSON object")
    return records


def _read_json_lines(path: Path, encoding: str) -> Iterator[dict[str, Any] | None]:
    """Yield each line's object, or None for a blank line."""
    for line_number, line in enumerate(read_lines(path, encoding), start=1):
        yield None if line.isspace() else _parse_line(line, path, line_number)


def _parse_line(line: str, path: Path, line_number: int) -> dict[str, Any]:
    problem = "not one JSON object on one line"
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "nested too deeply")
        raise InputError(f"{path}, line {line_number}: {problem}: {cause}") from error
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {line_number}: {problem}")
    return record
