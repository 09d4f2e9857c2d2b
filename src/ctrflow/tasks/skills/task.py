"""The `skills` task: rank the skills of a job posting with a classifier of posting-skill pairs."""

from collections.abc import Mapping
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
)
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.task import ClassificationTask
from ctrflow.tasks.skills.config import FeatureSettings, LabelConfig, MarketSource
from ctrflow.tasks.skills.models import MODELS
from ctrflow.tasks.skills.recipe import SkillsRecipe
lazy from ctrflow.data.io.column_selection import ColumnSelection
lazy from ctrflow.data.io.locations import Location
lazy from ctrflow.results.model_comparison import ModelComparison
lazy from ctrflow.tasks.classification.report.figures import draw_variant_figures
lazy from ctrflow.tasks.comparison import EvaluationData, LoadedModel
lazy from ctrflow.tasks.skills.evaluation import evaluate_scores
lazy from ctrflow.tasks.skills.model_comparison import compare_models, compare_with_champion
lazy from ctrflow.tasks.skills.predictor import SkillPredictor
lazy from ctrflow.tasks.skills.preprocessing import write_features
lazy from ctrflow.tasks.skills.readers import (
    fingerprint_market,
    get_market_location,
    select_posting_columns,
    select_side_tables,
)
lazy from ctrflow.tasks.skills.report.section import build_section
lazy from ctrflow.tasks.skills.sampling import write_labelled_sample


class SkillsTask(Task[SkillsRecipe]):
    name = "skills"
    description = "Train and compare rankers of a job posting's skills."
    recipe_class = SkillsRecipe
    models = MODELS
    predictor_types = ("skills",)

    def get_sample_step(self) -> SampleStep:
        return SampleStep(MarketSource, LabelConfig, write_labelled_sample)

    def get_split_step(self) -> SplitStep[Any]:
        return ClassificationTask().get_split_step()

    def get_preprocess_step(self) -> PreprocessStep[FeatureSettings]:
        return PreprocessStep(FeatureSettings, write_features)

    def get_train_step(self) -> TrainStep[Variant]:
        return ClassificationTask().get_train_step()

    def get_evaluate_step(self) -> EvaluateStep[Variant, Any]:
        return EvaluateStep(evaluate_scores, draw_variant_figures)

    def get_gate_step(self) -> GateStep:
        return GateStep(compare_with_champion)

    def get_report_step(self) -> ReportStep[SkillsRecipe]:
        return ReportStep(build_section)

    def load_predictor(self, directory: Path) -> SkillPredictor:
        return SkillPredictor(directory)

    def compare_models(
        self, models: Mapping[str, LoadedModel[Any]], data: EvaluationData
    ) -> ModelComparison:
        return compare_models(models, data)

    def _get_main_table(self, recipe: SkillsRecipe) -> tuple[Location, ColumnSelection]:
        location = get_market_location(recipe.data, select_side_tables(recipe))
        return location, select_posting_columns(recipe.columns, recipe.data.encoding)

    def _fingerprint_data(self, recipe: SkillsRecipe) -> MarketSource:
        return fingerprint_market(recipe)
