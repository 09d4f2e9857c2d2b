"""Infer a table's decimal separator from its numeric columns."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.number_parser import DECIMAL_POINT, OTHER_SEPARATOR, DecimalSeparators

MIN_INTEGER_COUNT = 10
_AFFIX = r"[^\d.,]*"
"""A sign, a currency, a percent sign or padding."""


def find_decimal_separators(
    columns: Mapping[str, pa.Array], selection: ColumnSelection
) -> set[str]:
    """Return the separators that some number, such as 1,5 or 1.234.567, proves to be decimal."""
    text, characters = _concatenate_numeric_text(columns, selection)
    separators = set()
    for separator in characters:
        other = OTHER_SEPARATOR[separator]
        fraction = rf"(\d+([{other}'’ \x{{a0}}\x{{202f}}]\d{{3}})*)?[{separator}]\d+([eE][+-]?\d+)?"  # noqa: RUF001
        if pc.and_not(_match_number(text, fraction), _match_ambiguous(text, separator)).true_count:
            separators.add(separator)
        elif _match_number(text, rf"[1-9]\d{{0,2}}([{separator}]\d{{3}}){{2,}}").true_count:
            separators.add(other)
    return separators


def has_ambiguous_numbers(columns: Mapping[str, pa.Array], selection: ColumnSelection) -> bool:
    """Whether some number, such as 1.234, has a separator that may also group thousands."""
    text, characters = _concatenate_numeric_text(columns, selection)
    return bool(characters and _match_ambiguous(text, characters).true_count)


def has_grouped_integers(columns: Mapping[str, pa.Array], selection: ColumnSelection) -> bool:
    """Whether a column has both numbers such as 1.234 and many integers, all below 1000.

    0, 1 and -1 do not count: they are the usual defaults in a column of fractions.
    """
    for name, column in columns.items():
        if has_ambiguous_numbers({name: column}, selection):
            is_small = _match_number(column, r"([2-9]|[1-9]\d\d?)").true_count >= MIN_INTEGER_COUNT
            if is_small and not _match_number(column, r"\d{4,}").true_count:
                return True
    return False


def choose_decimal_separators(
    separators: set[str],
    selection: ColumnSelection,
    delimiter: str | None = None,
    may_group: bool = False,
) -> DecimalSeparators:
    """Prefer the data's one proven separator, then `columns.decimal`, then the format's default.

    `columns.decimal` does not apply to a file with another `delimiter` than `columns.delimiter`.
    `may_group` is the result of `has_grouped_integers`.
    """
    dialect = selection.dialect
    is_same_dialect = None in (delimiter, dialect.delimiter) or delimiter == dialect.delimiter
    if len(separators) == 1:
        return {separator: separator in separators for separator in OTHER_SEPARATOR}
    if dialect.decimal and is_same_dialect:
        return {separator: separator == dialect.decimal for separator in OTHER_SEPARATOR}
    if (
        separators and selection.numeric is None
    ):  # Some of the evidence is from categorical columns.
        return dict.fromkeys(OTHER_SEPARATOR, True)
    is_unknown = delimiter == ";" or (may_group and not separators and delimiter != ",")
    return {} if is_unknown else DECIMAL_POINT


def choose_native_separators(selection: ColumnSelection) -> DecimalSeparators:
    """Choose for JSON and worksheets, whose numeric values are read as text with a point."""
    return {**choose_decimal_separators(set(), selection), ".": True}


def infer_typed_separators(
    columns: Mapping[str, pa.Array], selection: ColumnSelection
) -> DecimalSeparators:
    """Infer the separators of the text columns of a typed table, such as Parquet or a DataFrame."""
    if not selection.dialect.decimal:
        return DECIMAL_POINT
    if selection.dialect.decimal == ".":
        # Scoring one row is latency-sensitive, and text without commas cannot contradict a point.
        _, characters = _concatenate_numeric_text(columns, selection)
        if "," not in characters:
            return choose_decimal_separators(set(), selection)
    return choose_decimal_separators(find_decimal_separators(columns, selection), selection)


def _concatenate_numeric_text(
    columns: Mapping[str, pa.Array], selection: ColumnSelection
) -> tuple[pa.Array | None, str]:
    """Return the numeric columns that have a separator, and the separators that they have."""
    names = columns if selection.numeric is None else columns.keys() & selection.numeric
    selected, characters = [], set()
    for column in (columns[name] for name in names):
        if column.type in (pa.string(), pa.large_string()):
            data = bytes(column.buffers()[2] or b"")
            if present := {separator for separator in ".," if separator.encode() in data}:
                selected.append(column.cast(pa.string()))
                characters |= present
    return pa.concat_arrays(selected) if selected else None, "".join(characters)


def _match_number(text: pa.Array, number_pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^{_AFFIX}{number_pattern}{_AFFIX}$")


def _match_ambiguous(text: pa.Array, separators: str) -> pa.Array:
    return _match_number(text, rf"[1-9]\d{{0,2}}[{separators}]\d{{3}}")
