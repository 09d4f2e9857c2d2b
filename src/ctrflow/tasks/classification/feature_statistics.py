"""Fit the encoder's statistics for one field on its training rows."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.config.base import BaseConfig
from ctrflow.data.categories import NormalizationRule
from ctrflow.data.schema import SPLITS
from ctrflow.tasks.classification.encoding import NumericField, apply_signed_log, hash_categories
from ctrflow.tasks.classification.field_counts import VALUE, NumberCounts, accumulate_counts

_STATUSES = _MISSING, _UNSEEN, _RARE, _FREQUENT = range(4)


class CoverageRates(BaseConfig):
    """Fractions of one split's rows, or of a multi-valued field's values."""

    missing: float
    rare: float = 0.0
    """Seen in training, but fewer than `min_count` times."""
    unseen: float = 0.0


class Vocabulary(NamedTuple):
    keys: pa.Array
    """By descending count, then by text."""
    rare_count: int
    """The number of last keys that have fewer than `min_count` occurrences."""
    rates: list[dict[str, CoverageRates]]
    """For each column, by split."""


def fit_numeric(
    name: str, counts: NumberCounts, knot_count: int
) -> tuple[NumericField, dict[str, CoverageRates]]:
    logs, weights = apply_signed_log(counts.values), counts.counts
    if not len(logs):
        logs, weights = np.zeros(1), np.ones(1, np.int64)
    last_ranks = weights.cumsum() - 1
    mean = float(np.average(logs, weights=weights))
    deviation = math.sqrt(np.average((logs - mean) ** 2, weights=weights)) if len(logs) > 1 else 1.0
    fractions, ranks = np.modf(np.linspace(0, last_ranks[-1], knot_count))
    lower, upper = (logs[np.searchsorted(last_ranks[:-1], ranks + offset)] for offset in (0, 1))
    quantiles = lower + fractions * (upper - lower)
    knots = np.unique(((quantiles - mean) / deviation).astype(np.float32)).tolist()
    if len(knots) == 1:
        knots.append(knots[0] + 1)
    rates = {
        split: CoverageRates(missing=null_count / (valid_count + null_count))
        for split, (valid_count, null_count) in zip(SPLITS, counts.row_counts, strict=True)
    }
    return NumericField(name=name, mean=mean, deviation=deviation, knots=tuple(knots)), rates


def fit_vocabulary(
    columns: Sequence[Iterable[pa.Table]],
    min_count: int,
    bucket_count: int | None = None,
    rule: NormalizationRule | None = None,
    max_complete_size: int = 0,
    base_keys: pa.Array | None = None,
) -> Vocabulary:
    """Select the keys with `min_count` training occurrences in all of `columns` together.

    Each column is given as the tables of `count_categories`. The rarer keys are included if the
    field has at most `max_complete_size` training keys. `base_keys` come first, whatever their
    counts.
    """
    column_tables = [
        accumulate_counts(_convert_to_keys(table, bucket_count, rule) for table in tables)
        for tables in columns
    ]
    table = column_tables[0] if len(columns) == 1 else accumulate_counts(column_tables)
    is_null, train_counts = table[VALUE].is_null().to_numpy(), table["train"].to_numpy()
    conditions = [is_null, train_counts == 0, train_counts < min_count]
    statuses = np.select(conditions, [_MISSING, _UNSEEN, _RARE], _FREQUENT)
    first_keys, is_new = table[VALUE][:0].combine_chunks(), np.ones(len(table), bool)
    if base_keys is not None:
        first_keys, is_new = base_keys, ~np.asarray(pc.is_in(table[VALUE], base_keys))
    statuses[~is_new] = _FREQUENT
    is_complete = np.count_nonzero(statuses >= _RARE) <= max_complete_size
    vocabulary = table.filter(is_new & (statuses >= (_RARE if is_complete else _FREQUENT)))
    vocabulary = vocabulary.sort_by([("train", "descending"), (VALUE, "ascending")])
    rates = []
    for counts in column_tables:
        indices = slice(None) if counts is table else pc.index_in(counts[VALUE], table[VALUE])
        rates.append(_compute_rates(counts, statuses[indices]))
    rare_count = int(np.count_nonzero(statuses == _RARE)) if is_complete else 0
    keys = pa.concat_arrays([first_keys, vocabulary[VALUE].combine_chunks()])
    return Vocabulary(keys, rare_count, rates)


def _compute_rates(counts: pa.Table, statuses: NDArray[np.int64]) -> dict[str, CoverageRates]:
    rates = {}
    for split in SPLITS:
        totals = np.bincount(statuses, counts[split].to_numpy(), len(_STATUSES))
        fractions = totals / totals.sum()
        rates[split] = CoverageRates(
            missing=fractions[_MISSING], rare=fractions[_RARE], unseen=fractions[_UNSEEN]
        )
    return rates


def _convert_to_keys(
    counts: pa.Table, bucket_count: int | None, rule: NormalizationRule | None
) -> pa.Table:
    keys = rule.normalize_texts(counts[VALUE]) if rule else counts[VALUE]
    return counts.set_column(0, VALUE, hash_categories(keys, bucket_count).cast(pa.string()))
