"""The records that the train and evaluate steps of every task write for a variant."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ctrflow.artifacts.manifest import read_manifest, read_summary
from ctrflow.config.base import BaseConfig
from ctrflow.config.training import ValidationRecord
from ctrflow.config.variant import VariantKey
from ctrflow.metrics.estimate import Estimate

PREDICTIONS_FILE = "predictions.parquet"
INFLUENCES_FILE = "influences.parquet"
WEIGHTS_FILE = "weights.safetensors"
VARIANT_RESULT_FILE = "result.json"
FIGURES_DIRECTORY = "figures"
MODEL_DIRECTORY = "model"
"""The MLflow model's directory in the evaluate step's output `saved_model`."""
FAILED_STATUS: Final = "failed"


class Metric(NamedTuple):
    title: str
    sign: int = 1
    """1 if higher is better, -1 if lower is better."""
    loss_name: str = "loss"
    """The name of the training loss when this is the primary metric."""


METRICS = {
    "auroc": Metric("AUROC", loss_name="logloss"),
    "logloss": Metric("log loss", -1),
    "ece": Metric("ECE", -1),
    "recall_at_20": Metric("Recall@20"),
    "recall_at_50": Metric("Recall@50"),
    "ndcg_at_100": Metric("NDCG@100"),
    "ndcg_at_5": Metric("NDCG@5"),
    "rmse": Metric("RMSE", -1),
    "mae": Metric("MAE", -1),
}
"""The metrics that the terminal and the report's ranking can show, by results.csv column."""


def flatten_bounds(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Return the confidence bounds of each estimate as `NAME_low` and `NAME_high`."""
    bounds: dict[str, float] = {}
    for name, estimate in estimates.items():
        bounds |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return bounds


def flatten_estimate(name: str, estimate: Estimate) -> dict[str, float]:
    """Return `estimate` as `NAME`, `NAME_low` and `NAME_high`."""
    return {name: estimate.value} | flatten_bounds({name: estimate})


class Trial(BaseConfig):
    """One training run of a hyperparameter search."""

    settings: dict[str, Any]
    """By dotted recipe key. Empty for the first trial, which has the recipe's own settings."""
    state: Literal["complete", "pruned", "failed"]
    val_score: float | None = None
    """The primary metric on the validation split, if the trial is complete."""
    val_scores: list[float] = Field(default_factory=list)
    """Its learning curve."""
    seconds: float
    error: str | None = None


class TrainingSummary(BaseConfig):
    history: list[ValidationRecord]
    """Empty for a model that takes no gradient steps."""
    parameter_count: int
    train_rows: int
    train_seconds: float
    """Time spent in fitting, including validation."""
    resolved_hyperparameters: dict[str, str | int | float]
    """The values that were selected for this data and hardware."""
    exhausted_limit: str | None = None
    """The setting and its value, if it ended the training while the score was still improving."""
    trials: list[Trial] = Field(default_factory=list)

    @property
    def best_trial(self) -> Trial:
        complete_trials = (trial for trial in self.trials if trial.state == "complete")
        return max(complete_trials, key=lambda trial: trial.val_score or 0)

    @property
    def best_validation(self) -> ValidationRecord:
        return max(self.history, key=lambda record: record.val_score)

    def get_metrics(self) -> dict[str, float]:
        """Return the training metrics under their results.csv column names."""
        epochs = self.history[-1].epoch if self.history else 1
        step_seconds = sum(record.seconds for record in self.history) or self.train_seconds
        metrics = {
            "parameters": self.parameter_count,
            "train_seconds": round(self.train_seconds, 3),
            "rows_per_second": round(self.train_rows * epochs / step_seconds),
            "train_rows": self.train_rows,
        }
        if self.history:
            metrics |= {"epochs": epochs, "best_epoch": self.best_validation.epoch}
        return metrics


class VariantFailure(VariantKey):
    """The manifest summary that the train and evaluate steps write for a failed variant."""

    status: Literal["failed"] = FAILED_STATUS
    error: str

    @classmethod
    def from_key(cls, key: VariantKey, error: str) -> Self:
        return cls(**dict(key), error=error)


class VariantResult(VariantKey):
    """The task-independent result of a variant, read by the leaderboard, the CLI and MLflow."""

    training: TrainingSummary
    metrics: dict[str, Any]
    """By results.csv column name, which is also the MLflow metric name."""
    intervals: dict[str, Estimate]
    """Estimates of the test metrics on which variants are compared."""
    primary_metric: str
    """The key of `intervals` whose validation value ranks the variants."""
    constant_difference: Estimate
    """The primary metric on the test split, minus that of a constant prediction."""
    val_margin: float = 0.0
    """By how much its validation score must be better than another's to rank above it."""

    @model_validator(mode="after")
    def _check_primary_metric(self) -> Self:
        if self.primary_metric not in self.intervals:
            raise ValueError(
                f"primary_metric={self.primary_metric!r} must be a key of intervals "
                f"({', '.join(self.intervals)})"
            )
        return self

    @property
    def val_score(self) -> float:
        """The primary metric on the validation split."""
        return float(self.metrics[f"val_{self.primary_metric}"])

    @property
    def beats_constant(self) -> bool:
        """Whether the interval of `constant_difference` lies entirely on the better side of 0."""
        sign = METRICS[self.primary_metric].sign
        return min(sign * self.constant_difference.low, sign * self.constant_difference.high) > 0

    def get_constant_metrics(self) -> dict[str, float]:
        """Return `constant_difference` under its column names in results.csv and MLflow."""
        return flatten_estimate("constant_gap", self.constant_difference)

    def describe_constant_difference(self) -> str:
        title, difference = METRICS[self.primary_metric].title, self.constant_difference
        value = self.intervals[self.primary_metric].value
        return (
            f"test {title} is {value:.4f} against {value - difference.value:.4f}, "
            f"a difference of {difference.value:+.4f} "
            f"(95% confidence interval {difference.low:+.4f} to {difference.high:+.4f})"
        )

    def write(self, directory: Path) -> None:
        (directory / VARIANT_RESULT_FILE).write_text(self.model_dump_json(), encoding="utf-8")


def read_failure(directory: Path) -> VariantFailure | None:
    """Return the failure in a train or evaluate output, or None if its status is not "failed"."""
    summary = read_manifest(directory)["summary"]
    if summary.get("status") != FAILED_STATUS:
        return None
    return VariantFailure.model_validate(summary)


def read_outcome[Summary: BaseConfig](
    directory: Path, summary_class: type[Summary]
) -> Summary | VariantFailure:
    """Return the summary of a train or evaluate output, or the variant's failure."""
    return read_failure(directory) or read_summary(directory, summary_class)


def read_variant_result(evaluation_directory: Path) -> VariantResult | VariantFailure:
    if failure := read_failure(evaluation_directory):
        return failure
    result_path = evaluation_directory / VARIANT_RESULT_FILE
    return VariantResult.model_validate_json(result_path.read_bytes())
