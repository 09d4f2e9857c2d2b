"""Metrics of binary classifiers. They need only NumPy, so that training can use them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ctrflow.arrays import FloatArray
from ctrflow.config.base import BaseConfig

Labels = NDArray[np.int8]
RELIABILITY_BIN_COUNT = 10


class ScoredRows(NamedTuple):
    """Labels with their scores. In every metric, a row of weight 2 is equivalent to two rows."""

    labels: Labels
    scores: FloatArray
    weights: FloatArray | None = None

    def get_weights(self) -> FloatArray:
        """Return `weights`, or ones if the rows are unweighted."""
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    def sum_class_weights(
        self, bins: NDArray[np.integer], bin_count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return the total weight of negative rows and of positive rows in each bin."""
        sums = np.bincount(2 * bins + self.labels, self.weights, 2 * bin_count).astype(np.float64)
        return sums[0::2], sums[1::2]

    def compute_row_losses(self) -> FloatArray:
        likelihoods = np.where(self.labels == 1, self.scores, 1 - self.scores)
        losses: FloatArray = -np.log(np.maximum(likelihoods, np.finfo(np.float64).eps))
        return losses

    def compute_log_loss(self) -> float:
        return float(np.average(self.compute_row_losses(), weights=self.weights))


def sigmoid(logits: NDArray[np.floating]) -> FloatArray:
    probabilities: FloatArray = 1 / (1 + np.exp(-logits.astype(np.float64).clip(min=-700)))
    return probabilities


@dataclass(frozen=True)
class RocCurve:
    """The weights of true and false positives with each distinct score as the threshold."""

    thresholds: FloatArray
    """In descending order."""
    true_positives: FloatArray
    false_positives: FloatArray
    threshold_indices: NDArray[np.intp]
    """For each row, the index of its score in `thresholds`."""

    @classmethod
    def from_scores(cls, rows: ScoredRows) -> Self:
        negated_scores, threshold_indices = np.unique(-rows.scores, return_inverse=True)
        negatives, positives = rows.sum_class_weights(threshold_indices, len(negated_scores))
        return cls(-negated_scores, positives.cumsum(), negatives.cumsum(), threshold_indices)

    def compute_points(self) -> tuple[FloatArray, FloatArray]:
        """Return the false positive rates and the true positive rates, starting at (0, 0)."""
        return (
            np.append(0, self.false_positives / self.false_positives[-1]),
            np.append(0, self.true_positives / self.true_positives[-1]),
        )

    def compute_area(self) -> float:
        false_positive_rates, true_positive_rates = self.compute_points()
        return float(np.trapezoid(true_positive_rates, false_positive_rates))

    def find_youden_threshold(self) -> float:
        """Return the score that maximises TPR - FPR, or the highest one if several do."""
        positive_total, negative_total = self.true_positives[-1], self.false_positives[-1]
        # Multiplying instead of dividing keeps integer counts exact, so rounding breaks no tie.
        scaled_j = self.true_positives * negative_total - self.false_positives * positive_total
        return float(self.thresholds[np.argmax(scaled_j)])


def assign_equal_width_bins(scores: FloatArray) -> NDArray[np.intp]:
    return np.searchsorted(np.linspace(0, 1, RELIABILITY_BIN_COUNT + 1)[1:-1], scores)


def assign_equal_mass_bins(rows: ScoredRows, roc: RocCurve) -> NDArray[np.intp]:
    """Bin rows at the weighted quantiles of their scores. Tied scores stay in one bin.

    The smallest positive weight counts as one row, so that uniform weights give the bins of
    scikit-learn's `calibration_curve(strategy="quantile")`.
    """
    weights = rows.weights
    row_counts = None if weights is None else weights / weights[weights > 0].min()
    masses = np.bincount(roc.threshold_indices, row_counts)[::-1]
    mass_below = masses.cumsum() - masses
    edges = (masses.sum() - 1) * np.arange(1, RELIABILITY_BIN_COUNT) / RELIABILITY_BIN_COUNT
    return np.searchsorted(edges, mass_below)[::-1][roc.threshold_indices]


class ReliabilityBins(BaseConfig):
    """Statistics by bin of predicted probability. All of an empty bin's statistics are 0."""

    counts: list[int]
    effective_counts: list[float]
    """Kish's effective sample sizes, which equal `counts` when rows have no weights."""
    mean_prediction: list[float]
    click_rate: list[float]
    error: float
    """The expected calibration error: the weighted mean of |mean_prediction - click_rate|."""

    @classmethod
    def from_bins(cls, rows: ScoredRows, bins: NDArray[np.intp]) -> Self:
        def sum_by_bin(values: FloatArray) -> FloatArray:
            return np.bincount(bins, values, RELIABILITY_BIN_COUNT).astype(np.float64)

        negatives, positives = rows.sum_class_weights(bins, RELIABILITY_BIN_COUNT)
        masses, weights = negatives + positives, rows.weights
        score_sums = sum_by_bin(rows.scores if weights is None else rows.scores * weights)
        squared_weight_sums = masses if weights is None else sum_by_bin(weights**2)
        is_empty = masses == 0
        return cls(
            counts=np.bincount(bins, minlength=RELIABILITY_BIN_COUNT).tolist(),
            effective_counts=(masses**2 / (squared_weight_sums + is_empty)).tolist(),
            mean_prediction=(score_sums / (masses + is_empty)).tolist(),
            click_rate=(positives / (masses + is_empty)).tolist(),
            error=np.abs(score_sums - positives).sum() / masses.sum(),
        )


class BinaryMetrics(BaseConfig):
    """`tp`, `fp`, `tn` and `fn` are row counts, or sums of weights if the rows are weighted."""

    auroc: float
    logloss: float
    ece: float
    ece_equal_width: float
    threshold: float
    accuracy: float
    precision: float
    recall: float
    f1: float
    tp: int | float
    fp: int | float
    tn: int | float
    fn: int | float

    @classmethod
    def from_scores(cls, rows: ScoredRows, roc: RocCurve, threshold: float) -> Self:
        """A row is classified as positive if its score is at least `threshold`."""
        confusion_indices = 2 * rows.labels + (rows.scores >= threshold)
        tn, fp, fn, tp = np.bincount(confusion_indices, rows.weights, 4).tolist()
        equal_mass = ReliabilityBins.from_bins(rows, assign_equal_mass_bins(rows, roc))
        equal_width = ReliabilityBins.from_bins(rows, assign_equal_width_bins(rows.scores))
        return cls(
            auroc=roc.compute_area(),
            logloss=rows.compute_log_loss(),
            ece=equal_mass.error,
            ece_equal_width=equal_width.error,
            threshold=threshold,
            accuracy=(tp + tn) / (tp + tn + fp + fn),
            precision=tp / (tp + fp or 1),
            recall=tp / (tp + fn),
            f1=2 * tp / (2 * tp + fp + fn),
            tp=tp,
            fp=fp,
            tn=tn,
            fn=fn,
        )
