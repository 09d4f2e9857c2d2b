"""Recognize the total row that spreadsheets and reporting tools append to a table."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.io.raw_batch import RawBatch

TOTAL_LABEL = re.compile(
    r"(?i)\W*(?:(?:grand|overall|report)\s*)?"
    r"(?:total[es]?|sum|summe|gesamt(?:summe|ergebnis)?|totaal|total général|итого|合[计計]"
    r"|\d+ rows?(?: affected| selected)?)"
    r"(?:\s*[:(].*|\s+-\s.*|\s+\d.*|\s+(?:rows|records|count)\b.*)?\W*"
)
MAX_CELL_LENGTH = 100
NUMBER_PATTERN = r"^[^\pL\d]*\d[\d.,' ]*(?:[eE][+-]?\d+)?[^\pL\d]*$"
CELL_TYPE_PATTERNS = (r"^[^\pL\d]*$", NUMBER_PATTERN, r"^\s*\d")
"""Blank, a number, and other text that starts with a digit, such as a date."""
_NUMBER_OR_BLANK = re.compile(r"[\W\d]*(?:[eE][+-]?\d+)?|(?i:n/?a|nan|null|all)")
SUM_TOLERANCE = 0.01
MIN_EXCESS_FACTOR = 10
"""A total may include rows that are not compared. It then far exceeds every compared value."""


def skip_total_row(batches: Iterable[RawBatch]) -> Iterator[RawBatch]:
    """Yield `batches` without a final total row, which is counted as skipped."""
    candidate: RawBatch | None = None  # Withheld until the next row or the end.
    preceding: list[RawBatch] = []
    for batch in batches:
        if len(batch):
            if candidate:
                yield candidate
            candidate = None
            last_row = (column[-1].as_py() for column in batch.columns.values())
            if is_total_candidate("" if value is None else str(value) for value in last_row):
                candidate = replace(batch.slice_rows(slice(-1, None)), skipped_row_count=0)
                batch = batch.slice_rows(slice(-1))
            preceding = [*preceding[-1:], batch]
        yield batch
    if candidate:
        rows = pa.concat_tables(map(_to_text_table, preceding), promote_options="default")
        row = _to_text_table(candidate).to_batches()[0]
        is_total = _is_total_row(row, rows.select(row.schema.names))
        yield (
            replace(candidate.slice_rows(slice(0)), skipped_row_count=1) if is_total else candidate
        )


def _to_text_table(batch: RawBatch) -> pa.Table:
    """Nested and binary cells are blank."""
    columns = {}
    for name, column in batch.columns.items():
        try:
            columns[name] = column.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            columns[name] = pa.repeat("", len(batch))
    return pa.table(columns)


def is_total_candidate(cells: Iterable[str]) -> bool:
    """Whether `cells` has a label such as "Total", and otherwise only numbers and blanks."""
    has_label = False
    for cell in cells:
        if len(cell) > MAX_CELL_LENGTH:
            return False
        if TOTAL_LABEL.fullmatch(cell):
            has_label = True
        elif not _NUMBER_OR_BLANK.fullmatch(cell.strip()):
            return False
    return has_label


def _is_total_row(row: pa.RecordBatch, preceding: pa.Table) -> bool:
    """Whether a candidate `row` differs from the `preceding` rows as a total does.

    "Total" is also a brand and a title, so the label alone is insufficient. The row must have a
    column's sum, or start with a new label and have a type of cell that its column does not.
    A blank counts only if most cells are blank, because it may be a column's first missing value.
    """
    if row.num_columns < 2 or len(preceding) < 2:
        return False
    pairs = list(zip(row.columns, preceding.columns, strict=True))
    if any(_is_sum(cell, column) for cell, column in pairs):
        return True
    first_cell, first_column = next(pair for pair in pairs if pair[0][0].as_py().strip())
    if not TOTAL_LABEL.fullmatch(first_cell[0].as_py()):
        return False
    non_blank_pairs = [pair for pair in pairs if _get_cell_types(pair[0])[0].as_py()]
    is_sparse = 2 * (len(non_blank_pairs) - 1) < len(pairs) - 1
    return not _contains_value(first_column, first_cell[0]) and not all(
        _contains_value(_get_cell_types(column), _get_cell_types(cell)[0])
        for cell, column in (pairs if is_sparse else non_blank_pairs)
    )


def _contains_value(values: pa.ChunkedArray, value: pa.Scalar) -> bool:
    return bool(pc.any(pc.equal(values, value)).as_py())


def _get_cell_types(text: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the index of the first pattern in CELL_TYPE_PATTERNS that each cell matches."""
    matches = (pc.match_substring_regex(text, pattern) for pattern in CELL_TYPE_PATTERNS)
    return pc.case_when(pc.make_struct(*matches), *range(len(CELL_TYPE_PATTERNS) + 1))


def _is_sum(cell: pa.Array, column: pa.ChunkedArray) -> bool:
    totals, values = _parse_plain_numbers(cell), _parse_plain_numbers(column)
    if not len(totals) or pc.greater(values, 0).cast(pa.int64()).to_numpy().sum() < 2:
        return False
    total, max_value = totals[0].as_py(), pc.max(values).as_py()
    expected = pc.sum(values).as_py()
    is_close = abs(total - expected) <= SUM_TOLERANCE * abs(expected)
    is_excess = total > max(expected, MIN_EXCESS_FACTOR * max_value)
    return bool(total > max_value and (is_close or is_excess))


def _parse_plain_numbers(text: pa.Array | pa.ChunkedArray) -> pa.Array:
    text = pc.replace_substring(pc.ascii_trim_whitespace(text), ",", ".")
    return text.filter(pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$")).cast(pa.float64())
