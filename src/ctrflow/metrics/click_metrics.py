"""The metrics of click prediction beyond AUROC and log loss. Row weights apply to each."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from ctrflow.config.base import BaseConfig
from ctrflow.metrics.classification import RocCurve, ScoredRows

LIFT_FRACTION = 0.1


class ClickMetrics(BaseConfig):
    gauc: float | None
    """None without groups, or if no group has both classes."""
    normalized_entropy: float
    """The log loss, divided by that of predicting the rows' own click rate."""
    calibration_ratio: float
    """Predicted clicks divided by observed clicks."""
    pr_auc: float
    """Average precision."""
    lift_at_10: float
    """The click rate of the top LIFT_FRACTION of rows, divided by that of all rows."""

    @classmethod
    def from_scores(
        cls, rows: ScoredRows, roc: RocCurve, groups: NDArray[np.int64] | None = None
    ) -> Self:
        """`rows` must have both classes."""
        clicks, totals = roc.true_positives, roc.true_positives + roc.false_positives
        rate = clicks[-1] / totals[-1]
        entropy = -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)
        precisions = np.divide(clicks, totals, out=np.zeros_like(clicks), where=totals > 0)
        # Interpolation counts a proportional part of the rows that are tied at the boundary.
        top_clicks = np.interp(LIFT_FRACTION * totals[-1], np.r_[0, totals], np.r_[0, clicks])
        return cls(
            gauc=None if groups is None else compute_grouped_auroc(rows, roc, groups),
            normalized_entropy=rows.compute_log_loss() / entropy,
            calibration_ratio=np.average(rows.scores, weights=rows.weights) / rate,
            pr_auc=np.sum(np.diff(clicks, prepend=0) * precisions) / clicks[-1],
            lift_at_10=top_clicks / (LIFT_FRACTION * clicks[-1]),
        )


def compute_grouped_auroc(
    rows: ScoredRows, roc: RocCurve, groups: NDArray[np.int64]
) -> float | None:
    """Return the mean AUROC of the groups with both classes, weighted by the groups' weights."""
    threshold_count = len(roc.thresholds)
    # A block is the rows of one group with one score. Blocks are sorted by descending score.
    blocks, row_blocks = np.unique(
        groups * threshold_count + roc.threshold_indices, return_inverse=True
    )
    negatives, positives = rows.sum_class_weights(row_blocks, len(blocks))
    _, starts, block_groups = np.unique(
        blocks // threshold_count, return_index=True, return_inverse=True
    )
    positives_above = positives.cumsum() - positives
    positives_above -= positives_above[starts][block_groups]
    concordant, negative_sums, positive_sums = (
        np.bincount(block_groups, values)
        for values in (negatives * (positives_above + positives / 2), negatives, positives)
    )
    if not (mask := negative_sums * positive_sums > 0).any():
        return None
    aurocs = concordant[mask] / (negative_sums * positive_sums)[mask]
    return float(np.average(aurocs, weights=(negative_sums + positive_sums)[mask]))
