"""Decide whether a column holds numbers, tolerating a few non-numeric cells."""

from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.io.cell_counts import PLACEHOLDER
from ctrflow.data.io.number_parser import find_placeholders, strip_symbols
from ctrflow.data.io.raw_batch import AmbiguousNumberError, RawBatch
from ctrflow.errors import InputError

NUMBER = r"^[+-]?((\d+|\d{1,3}([.,]\d{3})+)([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$"
MAX_PLACEHOLDER_COUNT = 10
MAX_PLACEHOLDER_FRACTION = 0.05
"""Up to this many distinct texts, in this fraction of the cells, are treated as placeholders."""
MIN_AMOUNT_COUNT = 50
"""With this many distinct numbers, one word is a placeholder at any frequency."""


class NumericColumn(NamedTuple):
    values: pa.Array
    missing_values: list[str]
    """The texts to add to `columns.missing_values`."""
    placeholder_count: int
    has_symbols: bool
    is_ambiguous: bool
    """Whether parsing requires `columns.decimal`."""


def parse_numeric_column(batch: RawBatch, name: str, text: pa.Array) -> NumericColumn | None:
    """Parse the column `name`, whose text form is `text`. Return None if it is not numeric."""
    counts = pc.value_counts(text.drop_null())
    counts = counts.filter(pc.invert(find_placeholders(counts.field("values"), ())))
    distinct_texts = counts.field("values")
    stripped_texts = strip_symbols(distinct_texts, batch.decimal_separators)
    is_non_numeric = pc.invert(pc.match_substring_regex(stripped_texts, NUMBER))
    number_count = is_non_numeric.false_count
    if pa.types.is_boolean(batch.columns[name].type) or not number_count:
        return None
    placeholders = distinct_texts.filter(is_non_numeric).to_pylist()
    if placeholders:
        fraction = pc.sum(counts.field("counts").filter(is_non_numeric)).as_py() / len(text)
        is_rare = (
            len(placeholders) <= MAX_PLACEHOLDER_COUNT and fraction <= MAX_PLACEHOLDER_FRACTION
        )
        is_one_word = len(placeholders) == 1 and number_count >= MIN_AMOUNT_COUNT
        if not (is_rare or is_one_word):
            return None
    batch = replace(batch, cell_counts={})
    try:
        values, is_ambiguous = _read_numbers(batch, name, placeholders)
    except InputError:
        return None
    has_symbols = bool(pc.match_substring_regex(distinct_texts, r"\p{Sc}|%").true_count)
    placeholder_count = batch.cell_counts.get(PLACEHOLDER, {}).get(name, 0)
    return NumericColumn(values, sorted(placeholders), placeholder_count, has_symbols, is_ambiguous)


def _read_numbers(batch: RawBatch, name: str, placeholders: list[str]) -> tuple[pa.Array, bool]:
    """Return the values, and whether the separator is ambiguous and was assumed to be a point."""
    try:
        return batch.read_numbers([name], placeholders)[0], False
    except AmbiguousNumberError:
        batch = replace(batch, decimal_separators={".": True, ",": False})
        return batch.read_numbers([name], placeholders)[0], True
