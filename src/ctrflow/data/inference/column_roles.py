"""Infer a column's role from its name and a sample of its values."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.config.data import FEATURE_TYPES
from ctrflow.data.categories import encode_categories
from ctrflow.data.groups import encode_groups
from ctrflow.data.inference.column_names import (
    AMOUNT_WORDS,
    CODE_WORDS,
    GROUP_WORDS,
    ID_WORDS,
    WEIGHT_NAMES,
    is_code_name,
    split_column_name,
)
from ctrflow.data.inference.leakage import describe_one_sided_column, describe_predictive_column
from ctrflow.data.inference.numeric_columns import NumericColumn, parse_numeric_column
from ctrflow.data.inference.time_columns import is_time_column
from ctrflow.data.io.list_parser import LIST_LITERAL
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.io.number_parser import null_if_empty
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.errors import InputError
from ctrflow.metrics.classification import Labels

MAX_ENUM_SIZE = 8
"""An integer column with at most this many distinct values is categorical."""
MIN_UNIQUE_FRACTION = 0.98
MAX_GROUP_FRACTION = 0.05
MIN_SKEWED_VALUES = 20
TWO_PART_CODE = r"^\d+([.,]\d\d?)?$"
INTEGER_CODE = r"^0\d|^\d{15,}$"
"""A leading zero, or too many digits for an amount."""
MAX_YEAR = 2100
"""A short run of consecutive integers above this is a range of codes."""


class ColumnRole(NamedTuple):
    role: str
    """A key of `Columns`."""
    note: str
    is_leak: bool = False
    numbers: NumericColumn | None = None
    """Set if the role is numeric."""


def infer_column_role(batch: RawBatch, name: str, labels: Labels) -> ColumnRole:
    try:
        text = read_as_text(batch, name)
    except InputError:
        return ColumnRole("ignored", "cannot be read as categories or as a list of them")
    numbers = None
    if pa.types.is_nested(batch.columns[name].type):
        inferred = ColumnRole("multi_valued", "lists")
    else:
        numbers = parse_numeric_column(batch, name, text)
        inferred = _infer_from_values(name, text, numbers)
    if inferred.role in ("ignored", "weight"):
        return inferred
    values = numbers.values if numbers and inferred.role == "numeric" else mask_missing_ids(text)
    leak = describe_one_sided_column(values, labels)
    if not leak and inferred.role in FEATURE_TYPES:
        leak = describe_predictive_column(values, labels)
    if leak:
        note = f"{leak}; move it to {inferred.role} only if it is known before the label"
        return ColumnRole("ignored", note, is_leak=True)
    return inferred._replace(numbers=numbers) if inferred.role == "numeric" else inferred


def read_as_text(batch: RawBatch, name: str) -> pa.Array:
    """Return a column of any type as normalized category texts."""
    column = batch.columns[name]
    if pa.types.is_nested(column.type):
        return null_if_empty(pc.binary_join(batch.read_lists(name, "|"), "|"))
    try:
        (text,) = batch.read_categories([name])
    except InputError:
        if not pa.types.is_floating(column.type):
            raise
        text = pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
    return encode_categories(text).dictionary_decode()


def is_group_column(batch: RawBatch, name: str) -> bool:
    """Whether the column identifies users or sessions, each with a small fraction of the rows."""
    words = set(split_column_name(name))
    if not words & GROUP_WORDS or words - GROUP_WORDS - ID_WORDS:
        return False
    sizes = np.bincount(encode_groups(pa.chunked_array(batch.read_categories([name]))))
    return bool(1 < sizes.max() < MAX_GROUP_FRACTION * len(batch))


def _infer_from_values(name: str, text: pa.Array, numbers: NumericColumn | None) -> ColumnRole:
    words, valid_text = split_column_name(name), text.drop_null()
    distinct = valid_text.unique()
    examples = ", ".join(str(value)[:20] for value in distinct[:3].to_pylist())
    note = f"{len(distinct):,} values: {examples}"
    is_unique = len(distinct) > MIN_UNIQUE_FRACTION * len(text)
    if numbers and words in WEIGHT_NAMES and (np.asarray(numbers.values) >= 0).all():
        return ColumnRole("weight", note)
    if is_time_column(name, text, numbers.values if numbers else None):
        return ColumnRole("time", note)
    if len(distinct) + bool(text.null_count) < 2:
        return ColumnRole("ignored", "constant in the sampled rows")
    if numbers is None:
        if _get_match_fraction(valid_text, rf"\||{LIST_LITERAL}") > 0.05:
            return ColumnRole("multi_valued", note)
        has_sentences = _get_match_fraction(valid_text, r"\S \S+ \S+ \S") > 0.5
        if has_sentences and len(distinct) > 0.5 * len(valid_text):
            return ColumnRole("ignored", "free text")
        if is_unique:
            return ColumnRole("ids", "unique in every row")
        return ColumnRole("categorical", note)
    return _infer_from_numbers(name, valid_text, numbers, is_unique, note)


def _infer_from_numbers(
    name: str, valid_text: pa.Array, numbers: NumericColumn, is_unique: bool, note: str
) -> ColumnRole:
    """Distinguish amounts from codes and row identifiers."""
    words = split_column_name(name)
    values = numbers.values.drop_null().to_numpy().astype(np.float64)
    has_fractions = (values != np.round(values)).any()
    # As a number, the code 1,5 would make the comma the decimal separator of every column.
    if (
        has_fractions
        and is_code_name(name)
        and _get_match_fraction(valid_text, TWO_PART_CODE) > 0.9
    ):
        return ColumnRole("categorical", note)
    if numbers.has_symbols or has_fractions:
        return ColumnRole("numeric", note)
    is_code = bool(CODE_WORDS & set(words[-1:]) or _get_match_fraction(valid_text, INTEGER_CODE))
    if is_unique and (is_code or words[:1] == ["unnamed"] or (np.diff(values) == 1).all()):
        return ColumnRole("ids", "a row identifier")
    if is_code:
        return ColumnRole("categorical", note)
    levels, counts = np.unique(values, return_counts=True)
    is_amount = bool(AMOUNT_WORDS & set(words[-1:])) or _is_skewed_amount(levels, counts)
    is_offset = levels[0] > MAX_YEAR and len(levels) <= 100 and np.ptp(levels) < 2 * len(levels)
    resembles_codes = is_offset or _has_uneven_frequencies(counts)
    if len(levels) <= MAX_ENUM_SIZE or (resembles_codes and not is_amount):
        return ColumnRole("categorical", f"{note}; if they are amounts, move to numeric")
    return ColumnRole("numeric", f"{note}; if they are codes, move to categorical")


def _get_match_fraction(text: pa.Array, pattern: str) -> float:
    return float(pc.match_substring_regex(text, pattern).true_count / max(len(text), 1))


def _is_skewed_amount(levels: NDArray[np.float64], counts: NDArray[np.intp]) -> bool:
    """Whether most rows are 0 and the rest are widely spread, as with spending.

    A capped amount, such as the weeks worked in a year, also peaks at its maximum.
    """
    if len(levels) <= MIN_SKEWED_VALUES:
        return False
    is_capped = levels[0] == 0 and min(counts[0], counts[-1]) > 2 * counts[1:-1].max()
    is_spread = np.ptp(levels) > 2 * len(levels)
    return bool(is_capped or (is_spread and 2 * counts[levels == 0].sum() > counts.sum()))


def _has_uneven_frequencies(counts: NDArray[np.intp]) -> bool:
    """Whether adjacent values differ widely in frequency, as codes do and amounts do not."""
    is_frequent = counts[1:] + counts[:-1] >= 20
    log_ratios = np.abs(np.diff(np.log(counts)))[is_frequent]
    return bool(len(log_ratios) >= 5 and np.median(log_ratios) > 0.8)
