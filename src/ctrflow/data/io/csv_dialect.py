"""Detect the layout of a delimited file: its delimiter, header row and column indices."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ctrflow.config.data import normalize_column_name
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.quoting import (
    NUMBER,
    PLACEHOLDER,
    Record,
    find_numeric_columns,
    split_aligned_line,
    split_record,
)
from ctrflow.data.io.streams import MAX_RECORD_BYTES, read_lines
from ctrflow.errors import InputError

DOUBLE_COLON = b"\x1f"
"""Replaces MovieLens's `::`, because parsers take a one-byte delimiter."""
DELIMITERS = {"\t": b"\t", ",": b",", ";": b";", "|": b"|", "::": DOUBLE_COLON, " ": b" "}
HEAD_ROWS = 50
HEAD_LINES = 1000
MAX_TITLE_CELLS = 3
_VALUE = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
SPARSE_FORMATS = {
    "libffm": re.compile(rf"{_VALUE}(?:\s+\d+:\d+:{_VALUE})+\s*"),
    "libsvm": re.compile(rf"{_VALUE}(?:\s+(?:\d+|qid):{_VALUE})+\s*(?:#.*\s*)?"),
}
Rows = list[list[str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    skipped_lines: int
    """Title and header lines above the first data row."""
    header: list[str]
    column_indices: dict[str, int]
    numeric_columns: list[int]
    """The indices of the columns that are numeric in the first rows."""


def read_head(path: Path, encoding: str) -> dict[str, list[Record]]:
    """Return the first records for each candidate delimiter."""
    lines, size = [], 0
    for line in islice(read_lines(path, encoding), HEAD_LINES):
        lines.append(line)
        size += len(line)
        if size > MAX_RECORD_BYTES or (len(lines) >= HEAD_ROWS and size > 1 << 16):
            break
    _reject_sparse_format(path, lines[:HEAD_ROWS])
    data = "".join(lines).encode(errors="surrogatepass")
    return {
        name: _split_head(data.replace(b"::", DOUBLE_COLON) if name == "::" else data, delimiter)
        for name, delimiter in DELIMITERS.items()
    }


def _reject_sparse_format(path: Path, lines: Sequence[str]) -> None:
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    for name, pattern in SPARSE_FORMATS.items():
        if 2 * sum(bool(pattern.fullmatch(line)) for line in lines) > len(lines):
            raise InputError(
                f"{path}: the {name} format is not supported; "
                "convert the file to a table with one column per field"
            )


def _split_head(data: bytes, delimiter: bytes) -> list[Record]:
    records: list[Record] = []
    start = 0
    while start < len(data) and len(records) < HEAD_ROWS:
        record = split_record(data, start, delimiter)
        if delimiter == b" ":
            record = record._replace(fields=split_aligned_line(data[start : record.end]))
        records.append(record)
        start = record.end
    return records


def decode_head(head: Mapping[str, Sequence[Record]]) -> dict[str, Rows]:
    return {
        delimiter: [[field.decode().strip() for field in record.fields] for record in records]
        for delimiter, records in head.items()
    }


def get_modal_width(rows: Rows) -> int:
    """Return the most frequent field count of the non-empty `rows`, the largest in a tie."""
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_layout(path: Path, selection: ColumnSelection) -> Layout:
    head = read_head(path, selection.encoding)
    layout = choose_layout(str(path), decode_head(head), selection)
    skipped_records = head[layout.delimiter][: layout.skipped_lines]
    return replace(layout, skipped_lines=sum(record.line_count for record in skipped_records))


def choose_layout(source: str, head: Mapping[str, Rows], selection: ColumnSelection) -> Layout:
    """`head` has the first rows for each candidate delimiter. Each row counts as one line."""
    if not any(any(row) for rows in head.values() for row in rows):
        raise InputError(f"{source}: found no rows")
    names = set(map(normalize_column_name, selection.required))

    def rank_header(candidate: tuple[str, int]) -> tuple[int, ...]:
        """The header has the most required names, and best fits the rows under it."""
        delimiter, index = candidate
        row = head[delimiter][index]
        return (
            len(names.intersection(map(normalize_column_name, row))),
            delimiter == selection.dialect.delimiter and len(row) > 1,
            delimiter != " ",
            len(row) == get_modal_width(head[delimiter][index + 1 :]),
            len(row),
            -index,
        )

    candidates = ((name, index) for name, rows in head.items() for index in range(len(rows)))
    delimiter, start = best = max(candidates, key=rank_header)
    rows, match_count = head[delimiter], rank_header(best)[0]
    max_cells = max(min(MAX_TITLE_CELLS, len(rows[start]) - 1), 1)
    has_only_titles_above = all(
        sum(map(bool, row)) <= max_cells or delimiter == " " for row in rows[:start]
    )
    if has_only_titles_above and (
        match_count >= min(2, len(names)) or (match_count and not selection.orders)
    ):
        header, start = list(selection.rename_by_position(rows[start])), start + 1
        if delimiter in (" ", "\t") and _has_row_names(rows[start:], len(header)):
            header.insert(0, "")
    else:
        delimiter = choose_delimiter(head, selection)
        rows = head[delimiter]
        header, start = _assume_header(source, rows, selection)
    column_indices = selection.match_header(header, source)
    return Layout(
        delimiter, start, header, column_indices, _find_numeric_indices(rows[start:], len(header))
    )


def choose_delimiter(head: Mapping[str, Rows], selection: ColumnSelection) -> str:
    """Choose the delimiter of a file whose header is absent or unknown."""

    def rank_delimiter(delimiter: str) -> tuple[int, ...]:
        width = get_modal_width(head[delimiter])
        is_expected = width in map(len, selection.orders)
        is_configured = delimiter == selection.dialect.delimiter
        return is_expected and is_configured, width > 1 and delimiter != " ", is_expected, width

    return max(head, key=rank_delimiter)


def _has_row_names(rows: Rows, header_width: int) -> bool:
    """R's write.table starts each row with its number, for which the header has no field."""
    rows = [row for row in rows[:-1] or rows if any(row)]  # The last row may be incomplete.
    numbers = {row[0] for row in rows if len(row) == header_width + 1 and row[0].isdecimal()}
    return len(numbers) == len(rows) > 1 and any(row[-1] for row in rows)


def _find_numeric_indices(rows: Rows, width: int) -> list[int]:
    return find_numeric_columns([[cell.encode() for cell in row] for row in rows], width)


def _assume_header(source: str, rows: Rows, selection: ColumnSelection) -> tuple[list[str], int]:
    """Return the column names from `selection.orders`, and the index of the first data row."""
    width = get_modal_width(rows)
    start = next((i for i, row in enumerate(rows) if any(row) and not _is_title(row, width)), 0)
    if not selection.orders:
        names = set(map(normalize_column_name, rows[start]))
        missing_name = next(
            (name for name in selection.required if normalize_column_name(name) not in names), ""
        )
        cause = "there is no label: " if missing_name == selection.label else ""
        hint = f"{selection.hints[missing_name]}; " if missing_name in selection.hints else ""
        raise InputError(
            f"{source}: {cause}no header has the column {missing_name} "
            f"(line {start + 1} begins {', '.join(rows[start][:3])[:60]!r}); "
            f"{hint}a file with no header needs {selection.headerless_requirement}"
        )
    start += _is_unknown_header(rows[start], rows[start + 1 :])
    order_by_width = {len(order): list(order) for order in selection.orders}
    if width in order_by_width:
        return order_by_width[width], start
    if width - 1 in order_by_width and all(row[-1] == "" for row in rows[start:] if any(row)):
        return [*order_by_width[width - 1], ""], start
    if selection.label and width + 1 in order_by_width:
        raise InputError(
            f"{source}: there is no label: rows have {width} fields, "
            f"and a labelled row has {width + 1}"
        )
    return list(selection.orders[0]), start  # The reader rejects the first ragged row.


def _is_unknown_header(row: list[str], later_rows: Rows) -> bool:
    """Whether `row` has a name above every numeric column, or is pandas' default 0, 1, 2, ..."""
    if len(row) > 10 and row == [str(index) for index in range(len(row))]:
        return True
    if any(cell and cell in later[i : i + 1] for later in later_rows for i, cell in enumerate(row)):
        return False
    cells = [row[index].encode() for index in _find_numeric_indices(later_rows, len(row))]
    if not cells or any(NUMBER.fullmatch(cell) or PLACEHOLDER.fullmatch(cell) for cell in cells):
        return False
    return len(cells) > 1 or not re.search(r"\d", "".join(row))


def _is_title(row: list[str], width: int) -> bool:
    """Whether `row` is a caption: a few cells in a wider table, the first starting like a word."""
    non_empty_count = sum(map(bool, row))
    if non_empty_count > MAX_TITLE_CELLS or not row[0] or row[0][0].isdigit() or row[0][0] == "-":
        return False
    return len(row) < width or (
        width > 2 * MAX_TITLE_CELLS and " " in row[0] and non_empty_count == 1
    )
