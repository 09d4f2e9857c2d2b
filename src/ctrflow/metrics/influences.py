"""Influence functions of AUROC and log loss. For AUROC they give DeLong's variance estimate."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ctrflow.arrays import FloatArray
from ctrflow.metrics.classification import RocCurve, ScoredRows
from ctrflow.metrics.estimate import Estimate
from ctrflow.metrics.intervals import CONFIDENCE_LEVEL, sum_by_group


def compute_influences(
    rows: ScoredRows, roc: RocCurve, groups: NDArray[np.int64] | None
) -> dict[str, FloatArray]:
    """Return the influence of each row, or of each of `groups`, on `auroc` and `logloss`."""
    weights, auroc = rows.get_weights(), roc.compute_area()
    false_positive_rates, true_positive_rates = roc.compute_points()
    # A row's placement value is the fraction of the other class that it is correctly ranked
    # against. A tie counts as one half.
    negative_placements = (true_positive_rates[:-1] + true_positive_rates[1:]) / 2
    positive_placements = 1 - (false_positive_rates[:-1] + false_positive_rates[1:]) / 2
    influence_by_label_and_threshold = np.array(
        [
            (negative_placements - auroc) / roc.false_positives[-1],
            (positive_placements - auroc) / roc.true_positives[-1],
        ]
    )
    influences = {
        "auroc": weights * influence_by_label_and_threshold[rows.labels, roc.threshold_indices],
        "logloss": weights * (rows.compute_row_losses() - rows.compute_log_loss()) / weights.sum(),
    }
    if groups is None:
        return influences
    return {metric: sum_by_group(influence, groups) for metric, influence in influences.items()}


def compare_with_constant(rows: ScoredRows, roc: RocCurve, auroc: Estimate) -> Estimate:
    """Return `auroc` minus 0.5, the AUROC of a constant prediction.

    DeLong's variance vanishes when a few positives all rank first, which can happen by chance.
    The lower bound therefore also accounts for the variance under the null hypothesis that scores
    are independent of labels, as in the Mann-Whitney test with its correction for ties.
    """
    weights = rows.get_weights()
    tie_fractions = np.bincount(roc.threshold_indices, weights) / weights.sum()
    rank_variance = max(1 - np.sum(tie_fractions**3), 0) / 12
    class_weights = np.bincount(rows.labels, weights)
    class_squared_weights = np.bincount(rows.labels, weights**2)
    null_variance = rank_variance * np.sum(class_squared_weights / class_weights**2)
    null_low = auroc.value - ndtri((1 + CONFIDENCE_LEVEL) / 2) * null_variance**0.5
    low = max(min(auroc.low, null_low), 0)
    return Estimate(value=auroc.value - 0.5, low=low - 0.5, high=auroc.high - 0.5)
