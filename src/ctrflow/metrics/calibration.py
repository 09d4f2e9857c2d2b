"""A strictly increasing map from a model's logits to calibrated probabilities."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from ctrflow.arrays import FloatArray
from ctrflow.config.base import BaseConfig
from ctrflow.metrics.classification import ScoredRows, sigmoid

MINORITY_ROWS_PER_SEGMENT = 2000
MAX_SEGMENTS = 10
MIN_SLOPE = 0.05
LOGIT_BIN_COUNT = 2048
"""Rows are binned by logit, so that the optimisation time is independent of the row count."""
PRIOR_ROW_COUNT = 2
"""The weight, in rows, of label smoothing. It keeps the slope finite on separable rows."""


class Calibrator(BaseConfig):
    """A piecewise linear function of the logit through `(knots, values)`, extrapolated linearly.

    With one segment it is Platt scaling; more segments also correct nonlinear distortion. Every
    slope is positive, so the order of rows and the AUROC do not change. The default is `y = x`.
    """

    knots: tuple[float, ...] = (0.0, 1.0)
    values: tuple[float, ...] = (0.0, 1.0)

    @classmethod
    def fit(cls, rows: ScoredRows, max_segment_count: int = MAX_SEGMENTS) -> Self:
        """Minimise the log loss of `rows`, whose scores are logits."""
        from scipy.optimize import minimize  # Slow to import, and not needed for prediction.

        logits = rows.scores.astype(np.float64)
        minority_count = min(np.bincount(rows.labels, minlength=2))
        segment_count = np.clip(minority_count // MINORITY_ROWS_PER_SEGMENT, 1, max_segment_count)
        knots = np.unique(np.quantile(logits, np.linspace(0, 1, segment_count + 1)))

        bins = ((logits - knots[0]) / np.ptp(knots) * (LOGIT_BIN_COUNT - 1)).astype(np.intp)
        bin_sizes = np.bincount(bins, minlength=LOGIT_BIN_COUNT).clip(min=1)
        mean_logits = np.bincount(bins, logits, LOGIT_BIN_COUNT) / bin_sizes
        basis = _build_ramp_basis(mean_logits, knots)

        negatives, positives = rows.sum_class_weights(bins, LOGIT_BIN_COUNT)
        total_weight = (positives + negatives).sum()
        bin_fractions = (positives + negatives) / total_weight
        targets = positives / total_weight
        prior_targets = bin_fractions * targets.sum()
        targets += (prior_targets - targets) * PRIOR_ROW_COUNT / (len(logits) + PRIOR_ROW_COUNT)

        def compute_loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
            calibrated_logits = basis @ coefficients
            loss = bin_fractions @ np.logaddexp(0, calibrated_logits) - targets @ calibrated_logits
            return loss, (bin_fractions * sigmoid(calibrated_logits) - targets) @ basis

        # The coefficients are the value at the first knot, followed by each segment's slope.
        slope_count = len(knots) - 1
        coefficients = minimize(
            compute_loss_and_gradient,
            [knots[0], *[1] * slope_count],
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None), *[(MIN_SLOPE, None)] * slope_count],
            tol=1e-12,
        ).x
        values = np.cumsum(coefficients * np.append(1, np.diff(knots)))
        return cls(knots=tuple(knots), values=tuple(values))

    def compute_probabilities(self, logits: NDArray[np.floating]) -> FloatArray:
        knots, values = np.array(self.knots), np.array(self.values)
        segments = np.searchsorted(knots[1:-1], logits)
        slopes = np.diff(values) / np.diff(knots)
        return sigmoid(values[segments] + slopes[segments] * (logits - knots[segments]))


def _build_ramp_basis(logits: FloatArray, knots: FloatArray) -> FloatArray:
    """Return a constant column and, per segment, each logit's distance into that segment."""
    lower_bounds, upper_bounds = np.append(-np.inf, knots[1:-1]), np.append(knots[1:-1], np.inf)
    ramps = logits[:, None].clip(lower_bounds, upper_bounds) - knots[:-1]
    return np.column_stack([np.ones(len(logits)), ramps])
