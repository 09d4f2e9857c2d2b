"""Detect label leakage: columns whose values are only known after the label."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.metrics.classification import Labels, RocCurve, ScoredRows

MAX_AUROC = 0.98
FOLD_COUNT = 5
NOISE_FRACTION = 0.02
"""The tolerated fraction of exceptions, such as clicks that were logged late."""
MAX_P_VALUE = 1e-4
MIN_NEGATIVE_COVERAGE = 0.2


def describe_one_sided_column(values: pa.Array, labels: Labels) -> str | None:
    """Return a description if `values` differ from their default in only one class."""
    codes, is_positive = _encode_values(values), labels == 1
    is_valid = np.asarray(values.is_valid())
    # The default is the negatives' most frequent value, or that and null, as with 0 and empty.
    modes = [
        np.bincount(codes[~is_positive & mask], minlength=1).argmax() for mask in (True, is_valid)
    ]
    for is_set in (codes != modes[0], is_valid & (codes != modes[1])):
        set_count, exception_count = is_set.sum(), is_set[~is_positive].sum()
        if (
            exception_count <= NOISE_FRACTION * set_count
            and is_set[~is_positive].mean() <= NOISE_FRACTION * is_set[is_positive].mean()
            and _is_significant(set_count - exception_count, is_positive.mean())
        ):
            return f"is set only on positive rows ({is_set[is_positive].mean():.1%} of them)"
    # A legitimate category often has no positives, so only missing values count as unset here.
    coverage = is_valid[~is_positive].mean()
    if (
        not is_valid[is_positive].any()
        and coverage >= MIN_NEGATIVE_COVERAGE
        and _is_significant(is_positive.sum(), 1 - is_valid.mean())
    ):
        return f"is set only on negative rows ({coverage:.1%} of them)"
    return None


def describe_predictive_column(values: pa.Array, labels: Labels) -> str | None:
    """Return a description if `values` alone predict the label almost perfectly."""
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        percentiles = np.nanquantile(numbers, np.linspace(0, 1, 101))
        values = pa.array(np.searchsorted(percentiles, numbers))
    auroc = _compute_out_of_fold_auroc(_encode_values(values), labels)
    return f"alone predicts the label with AUROC {auroc:.3f}" if auroc >= MAX_AUROC else None


def _is_significant(count: int | np.integer, probability: float) -> bool:
    """Whether `count` consecutive events of the given `probability` have p < MAX_P_VALUE."""
    return int(count) * math.log(probability) < math.log(MAX_P_VALUE)


def _encode_values(values: pa.Array) -> NDArray[np.int32]:
    return np.asarray(values.dictionary_encode(null_encoding="encode").indices)


def _compute_out_of_fold_auroc(codes: NDArray[np.int32], labels: Labels) -> float:
    """Score each row with its value's positive rate in the other folds."""
    folds = np.random.default_rng(0).integers(FOLD_COUNT, size=len(codes))
    bins, bin_count = codes * FOLD_COUNT + folds, (codes.max() + 1) * FOLD_COUNT

    def sum_other_folds(weights: Labels | None) -> NDArray[np.float64]:
        sums = np.bincount(bins, weights, bin_count)
        return np.asarray(sums.reshape(-1, FOLD_COUNT).sum(1)[codes] - sums[bins])

    smoothed_rates = (sum_other_folds(labels) + labels.mean()) / (sum_other_folds(None) + 1)
    return RocCurve.from_scores(ScoredRows(labels, smoothed_rates)).compute_area()
