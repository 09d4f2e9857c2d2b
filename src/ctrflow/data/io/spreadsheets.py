"""Read and write .xlsx workbooks."""

import datetime
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.csv_dialect import HEAD_ROWS, Layout, choose_layout
from ctrflow.data.io.decimal_separators import choose_native_separators
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.streams import explain_read_errors
from ctrflow.data.io.text_blocks import Block, create_raw_batches
from ctrflow.errors import InputError

BLOCK_ROWS = 4096
MAX_WORKBOOK_BYTES = 4 << 30
"""Uncompressed."""
MAX_SHEET_ROWS = 1_048_576
MAX_CELL_LENGTH = 32_767
MAX_EXACT_INTEGER = 10**15
"""A spreadsheet keeps 15 significant digits."""


def read_xlsx(path: Path, selection: ColumnSelection) -> Iterator[RawBatch]:
    """Read the one visible sheet that has the required columns."""
    with _open_workbook(path) as workbook:
        sheet, layout = _choose_sheet(workbook, str(path), selection)
        separators = choose_native_separators(selection)
        for batch in create_raw_batches(str(path), _read_blocks(sheet, layout), layout, "row"):
            yield replace(batch, decimal_separators=separators)


def read_xlsx_head(path: Path) -> list[list[str]]:
    """Return the first rows of the first visible sheet."""
    with _open_workbook(path) as workbook:
        return next(map(_read_head, _get_visible_sheets(workbook)), [])


@contextmanager
def _open_workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    try:
        with explain_read_errors(path), path.open("rb") as file:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path}: uncompressed size {size:,} exceeds the limit of "
                    f"{MAX_WORKBOOK_BYTES:,} bytes"
                )
            with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
                workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(workbook):
                yield workbook
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        SyntaxError,
        LookupError,
        ValueError,
        TypeError,
    ) as error:
        raise InputError(f"{path}: not a valid .xlsx workbook: {error}") from error


def _get_visible_sheets(workbook: Any) -> list[Any]:
    return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _choose_sheet(workbook: Any, source: str, selection: ColumnSelection) -> tuple[Any, Layout]:
    matches, errors = [], []
    for sheet in _get_visible_sheets(workbook):
        try:
            matches.append((sheet, choose_layout(source, {"": _read_head(sheet)}, selection)))
        except InputError as error:
            errors.append(error)
    if len(matches) > 1:
        titles = " and ".join(repr(sheet.title) for sheet, _ in matches[:2])
        raise InputError(
            f"{source}: sheets {titles} both have the required columns; "
            "hide one, or save each sheet as a file"
        )
    if not matches:
        raise errors[0] if errors else InputError(f"{source}: has no visible sheet")
    return matches[0]


def _read_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some writers declare too small a range, which would drop rows.
    return ([*map(_format_cell, row)] for row in sheet.iter_rows())


def _read_head(sheet: Any) -> list[list[str]]:
    rows = [[cell.strip() for cell in row] for row in islice(_read_rows(sheet), HEAD_ROWS)]
    width = max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)
    return [_resize_row(row, width) for row in rows]


def _read_blocks(sheet: Any, layout: Layout) -> Iterator[Block]:
    width, first_line_number = len(layout.header), layout.skipped_lines + 1
    for rows in batched(islice(_read_rows(sheet), layout.skipped_lines, None), BLOCK_ROWS):
        columns = zip(*(_resize_row(row, width) for row in rows), strict=True)
        arrays = {str(i): pa.array(column, pa.string()) for i, column in enumerate(columns)}
        yield Block(pa.record_batch(arrays), np.arange(len(rows)) + first_line_number)
        first_line_number += len(rows)


def _resize_row(row: list[str], width: int) -> list[str]:
    return row[:width] + [""] * (width - len(row))


def _format_cell(cell: Any) -> str:
    value = cell.value
    is_midnight = isinstance(value, datetime.datetime) and value.time() == datetime.time()
    if is_midnight and "h" not in cell.number_format.lower():
        value = value.date()
    return "" if value is None else str(value)


def write_xlsx(batches: Iterable[pa.RecordBatch], names: list[str], path: Path, file: Any) -> None:
    """Write to `file`. Text stays text, even if it starts with `=`. Errors name `path`."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def create_cell(value: Any) -> Any:
        if isinstance(value, int) and abs(value) >= MAX_EXACT_INTEGER:
            value = str(value)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, datetime.date) and not getattr(value, "tzinfo", None):
            return value
        if len(text := str(value)) > MAX_CELL_LENGTH or ILLEGAL_CHARACTERS_RE.search(text):
            raise InputError(
                f"{path}: an .xlsx cell cannot contain {text[:40]!r}, which has a control "
                f"character or over {MAX_CELL_LENGTH:,} characters; write .csv or .parquet"
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    try:
        sheet.append([*map(create_cell, names)])
        row_count = 1
        for batch in batches:
            if (row_count := row_count + len(batch)) > MAX_SHEET_ROWS:
                raise InputError(
                    f"{path}: exceeds the .xlsx limit of {MAX_SHEET_ROWS:,} rows; "
                    "write .csv or .parquet"
                )
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                sheet.append([*map(create_cell, row)])
    finally:
        workbook.save(file)  # Also after an error: it deletes the sheet's temporary file.
