"""Split delimited text into records when its quotes may not follow RFC 4180.

A quote opens a cell only at the start of a field, and only if a matching quote ends a field. Any
other quote is a literal character. A quoted cell may span lines unless those lines are themselves
rows of the table.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from ctrflow.data.io.streams import MAX_RECORD_BYTES

RFC_DELIMITERS = (b",", b";")
"""Writers of these formats quote their cells. Writers of other formats often do not."""
LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
ALIGNED_FIELD = re.compile(rb'"((?:[^"]++|"")*+)"(?!\S)|(\S+)')
NUMBER = re.compile(rb"\s*[+-]?[.,]?\d[\d.,:/ T+-]*(?:[eE][+-]?\d+)?\s*")
"""Also matches dates, which identify a column equally well."""
PLACEHOLDER = re.compile(rb"(?i) *(?:#?n/?a|nan|null|none|\\n|[-?.]*) *")
MAX_COINCIDENT_LINES = 3
"""A multi-line cell of up to this many lines can resemble rows by coincidence."""
MIN_ROW_FRACTION = 0.75
"""A longer span with more valid rows than this fraction of its lines is never assumed a cell."""


class Record(NamedTuple):
    fields: list[bytes]
    end: int
    """The offset after its last line break."""
    line_count: int = 1


class IncompleteRecordError(Exception):
    """The record cannot be parsed until more of the file has been read."""


class AmbiguousQuoteError(Exception):
    """Quoted text is valid both as one cell and as `line_count` rows."""

    def __init__(self, line_count: int) -> None:
        self.line_count = line_count


class Span(Enum):
    """The classification of the lines between a pair of quotes."""

    CELL = auto()
    ROWS = auto()
    POSSIBLE_ROWS = auto()
    """A few lines with the right number of fields, but no numbers that confirm it."""
    MOSTLY_ROWS = auto()


@cache
def _compile_field_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    """The groups are a quoted cell, a quote that is open at the end of the data, and plain text."""
    separator, padding = re.escape(delimiter), b"" if delimiter == b" " else b" *"
    quoted = rb'%s"((?:[^"]++|"")*+)(?:"%s(?=[%s\r\n]|\Z)|(\Z))' % (padding, padding, separator)
    return re.compile(rb"%s|([^%s\r\n]*)" % (quoted, separator))


def split_first_line(data: bytes, start: int) -> tuple[bytes, int]:
    """Return the text from offset `start` to a line break, and the offset after the break."""
    match = LINE.match(data, start)
    assert match
    return match[1], match.end()


def split_record(data: bytes, start: int, delimiter: bytes, is_final: bool = True) -> Record:
    """Parse the record at offset `start`. Unless `is_final`, more data may follow."""
    line, end = split_first_line(data, start)
    if b'"' not in line:
        return Record(line.split(delimiter), end)
    pattern, fields, position = _compile_field_pattern(delimiter), [], start
    while True:
        match = pattern.match(data, position)
        assert match
        quoted, unclosed, plain = match.groups()
        if unclosed is not None:
            if not is_final and len(data) - start <= MAX_RECORD_BYTES:
                raise IncompleteRecordError
            plain = split_first_line(data, position)[0].partition(delimiter)[0]
        fields.append(quoted.replace(b'""', b'"') if plain is None else plain)
        position = match.end() if plain is None else position + len(plain)
        if not data.startswith(delimiter, position):
            break
        position += 1
    end = position + (2 if data.startswith(b"\r\n", position) else 1)
    return Record(fields, end, len(data[start:end].splitlines()))


def split_aligned_line(line: bytes) -> list[bytes]:
    """Split a line whose fields are separated by runs of spaces."""
    return [quoted.replace(b'""', b'"') + plain for quoted, plain in ALIGNED_FIELD.findall(line)]


def find_numeric_columns(rows: Sequence[Sequence[bytes]], width: int) -> list[int]:
    """Return the indices of the columns that have numbers, and otherwise only placeholders."""
    indices = []
    for index, column in enumerate(zip(*(row for row in rows if len(row) == width), strict=True)):
        cells = [cell for cell in column if not PLACEHOLDER.fullmatch(cell)]
        if cells and all(map(NUMBER.fullmatch, cells)):
            indices.append(index)
    return indices


def _may_be_number(cell: bytes) -> bool:
    return bool(NUMBER.fullmatch(cell) or PLACEHOLDER.fullmatch(cell))


class RecordParser:
    """Chooses the interpretation of each record that gives the table's number of fields."""

    def __init__(
        self,
        delimiter: bytes,
        width: int,
        numeric_columns: Sequence[int],
        multiline: bool | None,
        has_multiline_cells: Callable[[], bool],
    ) -> None:
        """`has_multiline_cells` scans the file, and is called only for a span of valid rows."""
        self.delimiter, self.width, self.numeric_columns = delimiter, width, numeric_columns
        self.multiline, self.has_multiline_cells = multiline, has_multiline_cells

    def parse_record(self, data: bytes, start: int, is_final: bool) -> Record:
        """If no interpretation has `width` fields, return the first interpretation of the line."""
        record = split_record(data, start, self.delimiter, is_final)
        if len(record.fields) == self.width and (
            record.line_count == 1 or self._is_one_record(data[start : record.end])
        ):
            return record
        line, end = split_first_line(data, start)
        return Record(self.split_line(line), end)

    def split_line(self, line: bytes) -> list[bytes]:
        interpretations = self._generate_interpretations(line)
        if len(first := next(interpretations)) == self.width:
            return first
        return next((fields for fields in interpretations if len(fields) == self.width), first)

    def classify_span(self, text: bytes) -> Span:
        lines = [line for line in text.splitlines() if line.strip()]
        if len(self.split_line(lines[0])) != self.width:
            return Span.CELL
        rows = [row for row in map(self.split_line, lines) if len(row) == self.width]
        fields = split_record(text, 0, self.delimiter).fields
        indices = [index for index in self.numeric_columns if NUMBER.fullmatch(fields[index])]
        if len(lines) <= MAX_COINCIDENT_LINES:
            cells = [row[index] for row in rows for index in indices]
            has_escaped_quote = any(b'"' in field for field in fields if b"\n" in field)
            if len(rows) < len(lines) or has_escaped_quote or not all(map(_may_be_number, cells)):
                return Span.CELL
            is_confirmed = cells and all(map(NUMBER.fullmatch, cells))
            return Span.ROWS if is_confirmed else Span.POSSIBLE_ROWS
        if indices and self.delimiter != b"\t":  # Prose has commas, but not a tab on every line.
            rows = [row for row in rows if any(_may_be_number(row[index]) for index in indices)]
        if len(rows) == len(lines):
            return Span.ROWS
        return Span.MOSTLY_ROWS if len(rows) > MIN_ROW_FRACTION * len(lines) else Span.CELL

    def _generate_interpretations(self, line: bytes) -> Iterator[list[bytes]]:
        yield split_record(line, 0, self.delimiter).fields
        if self.delimiter not in RFC_DELIMITERS:
            yield line.split(self.delimiter)
        if self.delimiter == b" ":
            yield split_aligned_line(line)
        if b'\\"' in line:  # Spark and MySQL escape a quote with a backslash.
            yield split_record(line.replace(b'\\"', b'""'), 0, self.delimiter).fields

    def _is_one_record(self, text: bytes) -> bool:
        """Whether `text`, which spans lines and has `width` fields, is one record."""
        if len(text) > MAX_RECORD_BYTES:
            return False
        if self.multiline is not None:
            return self.multiline
        span = self.classify_span(text)
        if span is Span.CELL or (span is Span.POSSIBLE_ROWS and self.has_multiline_cells()):
            return True
        may_be_quoted = self.delimiter in RFC_DELIMITERS or self.width == 1
        if span is Span.MOSTLY_ROWS or may_be_quoted or self.has_multiline_cells():
            raise AmbiguousQuoteError(len(text.splitlines()))
        return False
