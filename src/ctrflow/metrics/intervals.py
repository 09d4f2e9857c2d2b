"""Confidence intervals for test metrics, and for their differences between models.

To first order, a metric's sampling error is a sum of one term per test row: that row's influence.
The sum of the squared influences estimates the metric's variance. Subtracting two models'
influences row by row gives a paired interval, and summing them by group gives a clustered one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from ctrflow.arrays import FloatArray
from ctrflow.metrics.estimate import Estimate

CONFIDENCE_LEVEL = 0.95
PROPORTION_PREFIXES = ("auroc", "recall", "precision", "ndcg")
"""Metrics whose names start with one of these lie in [0, 1]."""


class MetricSamples(NamedTuple):
    """A test metric of one model, trained with one or more seeds."""

    values: Sequence[float]
    """One value per seed."""
    influence: FloatArray
    """Each test observation's influence, averaged over the seeds."""


class _Variance(NamedTuple):
    value: float
    degrees_of_freedom: float


def sum_by_group(influence: FloatArray, groups: NDArray[np.integer]) -> FloatArray:
    """Return the sum of `influence` for each distinct value of `groups`, in ascending order."""
    _, group_indices = np.unique(groups, return_inverse=True)
    return np.bincount(group_indices, influence).astype(np.float64)


def compute_mean_influence(values: FloatArray) -> FloatArray:
    """Return the influence of each of the independent `values` on their mean."""
    return (values - values.mean()) / len(values)


def estimate_mean(metric: str, values: FloatArray) -> Estimate | None:
    """Estimate the mean of `values`. Return None for fewer than two, which give no variance."""
    if len(values) < 2:
        return None
    return estimate_metric(metric, float(values.mean()), compute_mean_influence(values))


def estimate_metric(metric: str, value: float, influence: FloatArray) -> Estimate:
    """Return `value` with its confidence interval.

    A proportion's interval is computed on the logit scale, which keeps it within (0, 1) and
    preserves its coverage when there are few positives.
    """
    margin = _compute_margin([_compute_sampling_variance(influence)], CONFIDENCE_LEVEL)
    if not metric.startswith(PROPORTION_PREFIXES) or not 0 < value < 1:
        return Estimate.from_margin(value, margin)
    logit_margin = margin / (value * (1 - value))
    low, high = expit(logit(value) + np.array([-logit_margin, logit_margin]))
    return Estimate(value=value, low=low, high=high)


def estimate_difference(
    samples: MetricSamples, reference: MetricSamples, comparison_count: int
) -> Estimate:
    """Estimate the mean of `samples` minus the mean of `reference`.

    The Šidák correction makes `comparison_count` such intervals hold simultaneously. With several
    seeds, the variance between them widens the interval, as in Welch's test.
    """
    variances = [_compute_sampling_variance(samples.influence - reference.influence)]
    for values in (samples.values, reference.values):
        if (seed_count := len(values)) > 1:
            variances.append(_Variance(float(np.var(values, ddof=1)) / seed_count, seed_count - 1))
    difference = float(np.mean(samples.values) - np.mean(reference.values))
    corrected_level = CONFIDENCE_LEVEL ** (1 / comparison_count)
    return Estimate.from_margin(difference, _compute_margin(variances, corrected_level))


def _compute_sampling_variance(influence: FloatArray) -> _Variance:
    """The degrees of freedom are low if a few observations dominate the variance."""
    squares = np.square(influence, dtype=np.float64)
    total, count = squares.sum(), len(squares)
    if total == 0 or count < 2:
        return _Variance(0.0, 1.0)
    # Match the moments of a chi-squared variable, with at most count - 1 degrees of freedom.
    variance_of_total = max(count * squares.var(), 2 * total**2 / (count - 1))
    return _Variance(total * count / (count - 1), 2 * total**2 / variance_of_total)


def _compute_margin(variances: Sequence[_Variance], confidence_level: float) -> float:
    """Return the half-width of a t interval, with Satterthwaite's degrees of freedom."""
    total = sum(variance.value for variance in variances)
    if total == 0:
        return 0.0
    degrees_of_freedom = total**2 / sum(
        variance.value**2 / variance.degrees_of_freedom for variance in variances
    )
    return float(stdtrit(degrees_of_freedom, (1 + confidence_level) / 2) * total**0.5)
