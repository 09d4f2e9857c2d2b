"""The records that the train and evaluate steps write for a classifier."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import Field

from ctrflow.config.base import BaseConfig
from ctrflow.metrics.calibration import Calibrator
from ctrflow.metrics.classification import BinaryMetrics, ReliabilityBins
from ctrflow.metrics.click_metrics import ClickMetrics
from ctrflow.metrics.estimate import Estimate
from ctrflow.results.records import TrainingSummary, VariantResult, flatten_bounds
from ctrflow.tasks.classification.config import Variant

PRIMARY_METRIC = "auroc"
SCORE_BIN_COUNT = 400


def prefix_metrics(label: str, metrics: Mapping[str, float]) -> dict[str, float]:
    """Name an auxiliary label's metrics `<label>/<metric>`, in characters that MLflow accepts."""
    prefix = re.sub(r"[^\w -]", "_", label)
    return {f"{prefix}/{name}": value for name, value in metrics.items()}


class LabelMetrics(NamedTuple):
    """One label's metrics on held-out rows, under the field names of `Evaluation`."""

    test: BinaryMetrics
    intervals: Mapping[str, Estimate]
    click_metrics: ClickMetrics

    def flatten_auxiliary(self, label: str) -> dict[str, float]:
        """Return the columns of results.csv for the auxiliary label `label`."""
        metrics = self.test.model_dump(include={"auroc", "logloss", "ece"})
        metrics |= flatten_bounds(self.intervals) | self.click_metrics.model_dump(exclude_none=True)
        return prefix_metrics(label, metrics)


class Explanation(BaseConfig):
    fields: list[str]
    importance: list[float]
    """For each field, the increase in validation log loss when its values are shuffled."""
    importance_error: list[float]
    """The standard error of each importance."""
    interactions: dict[str, list[list[float]]]
    """For each term that provides one, a matrix of the shape (field_count, field_count)."""

    def find_strongest_pairs(self, term: str, count: int) -> list[tuple[str, str]]:
        """Return the `count` pairs of distinct fields with the largest sum over both directions."""
        strengths = self.interactions[term]
        pair_strengths = {
            (self.fields[i], self.fields[j]): strengths[i][j] + strengths[j][i]
            for j in range(len(self.fields))
            for i in range(j)
        }
        return sorted(pair_strengths, key=lambda pair: -pair_strengths[pair])[:count]


class ReliabilityDiagram(BaseConfig):
    calibrated: ReliabilityBins
    raw: ReliabilityBins


class Curves(BaseConfig):
    """The data that the figures plot, computed on the test split."""

    roc: tuple[list[float], list[float]]
    """False positive rates and true positive rates."""
    roc_thresholds: list[float]
    equal_mass: ReliabilityDiagram
    equal_width: ReliabilityDiagram
    click_scores: list[float]
    """The weight of clicks in `SCORE_BIN_COUNT` equal-width bins of predicted probability."""
    non_click_scores: list[float]
    """The weight of non-clicks in the same bins."""


class Evaluation(BaseConfig):
    calibrator: Calibrator | None
    val: BinaryMetrics
    test: BinaryMetrics
    click_metrics: ClickMetrics
    """On the test split."""
    intervals: dict[str, Estimate]
    """Estimates of the test `auroc` and `logloss`."""
    constant_difference: Estimate
    """The test AUROC minus 0.5, the AUROC of a constant prediction."""
    raw_logloss: float
    """The test log loss before calibration."""
    curves: Curves


class CrossValidation(BaseConfig):
    """An ensemble's validation metrics, with each row scored by weights from the other folds."""

    auroc: float
    logloss: float
    auroc_margin: float
    """The standard error of `auroc` minus the best single variant's."""


class TrainedClassifier(BaseConfig):
    variant: Variant
    training: TrainingSummary
    explanation: Explanation | None
    cross_validation: CrossValidation | None = None


class EvaluatedClassifier(TrainedClassifier):
    evaluation: Evaluation
    auxiliary: dict[str, Evaluation] = Field(default_factory=dict)
    """By label."""

    def to_variant_result(self) -> VariantResult:
        evaluation = self.evaluation
        validation = self.cross_validation or evaluation.val
        metrics = {  # In the order of the results.csv columns.
            **evaluation.test.model_dump(),
            "val_auroc": validation.auroc,
            **self.training.get_metrics(),
            "val_logloss": validation.logloss,
            "raw_logloss": evaluation.raw_logloss,
            "raw_ece": evaluation.curves.equal_mass.raw.error,
            "raw_ece_equal_width": evaluation.curves.equal_width.raw.error,
            **flatten_bounds(evaluation.intervals),
            **evaluation.click_metrics.model_dump(exclude_none=True),
        }
        for label, each in self.auxiliary.items():
            label_metrics = LabelMetrics(each.test, each.intervals, each.click_metrics)
            metrics |= label_metrics.flatten_auxiliary(label)
            metrics |= prefix_metrics(label, {"val_auroc": each.val.auroc})
        return VariantResult(
            **dict(self.variant.get_key()),
            training=self.training,
            metrics=metrics,
            intervals=evaluation.intervals,
            primary_metric=PRIMARY_METRIC,
            constant_difference=evaluation.constant_difference,
            val_margin=self.cross_validation.auroc_margin if self.cross_validation else 0,
        )
