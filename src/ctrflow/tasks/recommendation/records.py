"""The summaries that the steps of the recommendation task write to their manifests."""

from typing import Any

from pydantic import ConfigDict, Field

from ctrflow.config.base import BaseConfig
from ctrflow.data.io.cell_counts import CellCounts, describe_cell_counts
from ctrflow.metrics.estimate import Estimate
from ctrflow.results.records import TrainingSummary, VariantResult, flatten_bounds
from ctrflow.tasks.recommendation.config import EventColumns, EventSampleConfig, Variant
from ctrflow.tasks.shift import UnknownRates

TUNED_HYPERPARAMETERS = ("l2", "skip_minutes", "reconstruction")
"""The resolved hyperparameters that are also columns of results.csv."""


def format_exclusions(excluded_counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in excluded_counts.items())


class SampleSummary(BaseConfig):
    columns: EventColumns
    config: EventSampleConfig
    has_timestamps: bool
    """Whether the times are known to be seconds, rather than only an order."""
    source_row_count: int
    event_count: int
    user_count: int
    item_count: int
    excluded_counts: dict[str, int]
    """Row counts, by reason."""
    cell_counts: CellCounts

    def describe_exclusions(self) -> str:
        return format_exclusions(self.excluded_counts)

    def describe_cell_counts(self) -> str:
        return describe_cell_counts(self.cell_counts)


class Catalogue(BaseConfig):
    """The encoder's summary. With its ids and vocabularies, it maps raw rows to model inputs.

    Saved models store these fields, under their aliases.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    columns: EventColumns
    filters: EventSampleConfig
    by: str
    """The value of `split.by`."""
    is_rating_task: bool = Field(validation_alias="rates", serialization_alias="rates")
    timed: bool
    """Whether the times are known to be seconds."""
    candidates: tuple[int, int, int]
    """The number of candidate items in training, validation and test."""
    trained_users: int
    """The number of users in the training split."""
    event_types: list[str]
    rating_range: tuple[float, float]
    validation_rates: dict[str, UnknownRates] = Field(default_factory=dict)
    """By id field, the fraction of validation events whose id is not in the training split."""
    case_sensitive_users: bool = False
    """Whether user ids are case-sensitive, which cannot be inferred from a few users' histories."""

    @property
    def allows_repeats(self) -> bool:
        """Whether an item in the history may be recommended."""
        return self.by == "time"

    @property
    def has_staleness(self) -> bool:
        """Whether the most recent minutes of a history can be withheld."""
        return self.by == "time" and self.timed


class ModelCard(Catalogue):
    variant: Variant


class Profile(BaseConfig):
    sample_summary: SampleSummary
    catalogue: Catalogue
    splits: dict[str, dict[str, int]]

    def get_counts(self) -> dict[str, Any]:
        summary = self.sample_summary
        sample_counts = {
            "events": summary.event_count,
            "users": summary.user_count,
            "items": summary.item_count,
        }
        source_counts = {"events": summary.source_row_count}
        return {"source": source_counts, "sample": sample_counts} | self.splits


class StalenessCurve(BaseConfig):
    """Recall@20 for each value of `evaluate.staleness_minutes` withheld from the histories."""

    skip_minutes: float = 0
    val_area: float = 0
    """The area under the validation curve, divided by its width."""
    test: list[float]


class DiversityResult(BaseConfig):
    clusters: int | None
    recall_at_20: float
    distance: float
    """The mean cosine distance between two items of one top-20 list."""


class UserGains(BaseConfig):
    """The decrease in users' RMSE, binned by their RMSE under an independent DeepCoNN."""

    raw: list[Estimate | None]
    """Relative to that DeepCoNN, and so biased by regression to the mean."""
    corrected: list[Estimate | None]
    overall: Estimate | None


class Diagnostics(BaseConfig):
    """Measurements that require the model, and so are made in the train step."""

    staleness: list[StalenessCurve] = Field(default_factory=list)
    """The first is that of the selected model."""
    diversity: list[DiversityResult] = Field(default_factory=list)
    gains: UserGains | None = None
    """Set by the report step, because the baseline can be another variant."""


class TrainedRecommender(BaseConfig):
    variant: Variant
    catalogue: Catalogue
    training: TrainingSummary
    diagnostics: Diagnostics


class Evaluation(BaseConfig):
    primary_metric: str
    """Variants are ranked by its validation value."""
    secondary_metric: str
    metrics: dict[str, float]
    intervals: dict[str, Estimate]
    constant_difference: Estimate
    """The primary metric minus that of a random ranking, or of the mean training rating."""
    test_row_count: int
    """The number of test queries or ratings."""
    user_count: int
    by_item_popularity: list[Estimate | None]
    """The primary metric in bins of users, by ascending mean popularity of their items."""
    long_tail: list[float] = Field(default_factory=list)
    """Mean appearances in the top 100, in equal bins of items by descending popularity."""


class Result(TrainedRecommender):
    evaluation: Evaluation

    def to_variant_result(self) -> VariantResult:
        evaluation, gains = self.evaluation, self.diagnostics.gains
        intervals = dict(evaluation.intervals)
        if gains and gains.overall:
            intervals["gain"] = gains.overall
        metrics = {name: interval.value for name, interval in intervals.items()}
        metrics |= evaluation.metrics | self.training.get_metrics() | flatten_bounds(intervals)
        for name, value in self.training.resolved_hyperparameters.items():
            if name in TUNED_HYPERPARAMETERS:
                metrics[name] = float(value)
        compared_metrics = (evaluation.primary_metric, evaluation.secondary_metric)
        return VariantResult(
            **dict(self.variant.get_key()),
            training=self.training,
            metrics=metrics,
            primary_metric=evaluation.primary_metric,
            intervals={name: intervals[name] for name in compared_metrics},
            constant_difference=evaluation.constant_difference,
        )
