"""The `recommend` task: rank items for a user's history, or predict ratings."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ctrflow.tasks.base import (
    EvaluateStep,
    GateStep,
    PreprocessStep,
    ReportStep,
    SampleStep,
    SplitStep,
    Task,
    TrainStep,
    ValidationLogger,
)
from ctrflow.tasks.recommendation.config import (
    EventSampleConfig,
    EventSource,
    PreprocessStepConfig,
    SplitStepConfig,
    Variant,
)
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.tasks.recommendation.recipe import RecommendRecipe
lazy from ctrflow.data.io.column_selection import ColumnSelection
lazy from ctrflow.data.io.locations import Location
lazy from ctrflow.results.model_comparison import ModelComparison
lazy from ctrflow.tasks.comparison import EvaluationData, LoadedModel
lazy from ctrflow.tasks.predictor import Predictor
lazy from ctrflow.tasks.recommendation.evaluation import evaluate_scores
lazy from ctrflow.tasks.recommendation.model_comparison import compare_models, compare_with_champion
lazy from ctrflow.tasks.recommendation.preprocessing import write_encoded
lazy from ctrflow.tasks.recommendation.ranking_predictor import RankingPredictor
lazy from ctrflow.tasks.recommendation.rating_predictor import RatingPredictor
lazy from ctrflow.tasks.recommendation.readers import (
    fingerprint_events,
    get_events_location,
    select_event_columns,
)
lazy from ctrflow.tasks.recommendation.report.figures import draw_variant_figures
lazy from ctrflow.tasks.recommendation.report.section import build_section
lazy from ctrflow.tasks.recommendation.sampling import write_sample
lazy from ctrflow.tasks.recommendation.splitting import write_split


class RecommendationTask(Task[RecommendRecipe]):
    name = "recommend"
    description = "Train and compare recommenders."
    recipe_class = RecommendRecipe
    models = MODELS
    predictor_types = ("recommender", "rater")

    def is_implied_by(self, settings: Mapping[str, Any]) -> bool:
        columns = settings.get("columns")
        return isinstance(columns, dict) and "item" in columns

    def is_evaluate_config_read_by_training(self, recipe: RecommendRecipe) -> bool:
        """With a split by time, training a ranker measures it at `evaluate.staleness_minutes`."""
        return recipe.split.by == "time" and not recipe.is_rating_task

    def get_sample_step(self) -> SampleStep:
        return SampleStep(EventSource, EventSampleConfig, write_sample)

    def get_split_step(self) -> SplitStep[SplitStepConfig]:
        return SplitStep(SplitStepConfig, write_split)

    def get_preprocess_step(self) -> PreprocessStep[PreprocessStepConfig]:
        return PreprocessStep(PreprocessStepConfig, write_encoded)

    def get_train_step(self) -> TrainStep[Variant]:
        # A lazy import would not resolve until `train_variant` runs, which is after the fork.
        from ctrflow.tasks.recommendation.training import write_trained

        def train_variant(
            encoded: Path, variant: Variant, weights: Path, scores: Path, log: ValidationLogger
        ) -> None:
            # A variant may be fitted several times, so the evaluate step logs its final curves.
            write_trained(encoded, variant, weights, scores)

        return TrainStep(train_variant)

    def get_evaluate_step(self) -> EvaluateStep[Variant, Any]:
        return EvaluateStep(evaluate_scores, draw_variant_figures)

    def get_gate_step(self) -> GateStep:
        return GateStep(partial(compare_with_champion, self.load_predictor))

    def get_report_step(self) -> ReportStep[RecommendRecipe]:
        return ReportStep(build_section)

    def load_predictor(self, directory: Path) -> Predictor:
        if directory.name == "rater":
            return RatingPredictor(directory)
        return RankingPredictor(directory)

    def compare_models(
        self, models: Mapping[str, LoadedModel[Any]], data: EvaluationData
    ) -> ModelComparison:
        return compare_models(models, data)

    def _get_main_table(self, recipe: RecommendRecipe) -> tuple[Location, ColumnSelection]:
        location = get_events_location(recipe.data, recipe.columns)
        return location, select_event_columns(recipe.columns, recipe.data.encoding)

    def _fingerprint_data(self, recipe: RecommendRecipe) -> EventSource:
        return fingerprint_events(recipe)
