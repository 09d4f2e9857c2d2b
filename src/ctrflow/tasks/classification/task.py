"""The `classify` task: predict the click probability of each row of a table."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ctrflow.config.data import SampleConfig, Source, SplitConfig
from ctrflow.tasks.base import (
    EnsembleStep,
    EvaluateStep,
    GateStep,
    PreprocessStep,
    RefitStep,
    ReportStep,
    SampleStep,
    SplitStep,
    Task,
    TrainStep,
    ValidationLogger,
)
from ctrflow.tasks.classification.config import PreprocessConfig, Variant
from ctrflow.tasks.classification.models.registry import ENSEMBLE, MODELS
from ctrflow.tasks.classification.recipe import ClassifyRecipe
lazy from ctrflow.data.feature_reader import FeatureReader
lazy from ctrflow.data.io.column_selection import ColumnSelection
lazy from ctrflow.data.io.locations import Location
lazy from ctrflow.data.labelled_source import get_training_location
lazy from ctrflow.data.sampling import fingerprint_click_log, write_sample
lazy from ctrflow.data.schema import BASE_MODEL_DIRECTORY
lazy from ctrflow.data.splitting import write_split
lazy from ctrflow.results.model_comparison import ModelComparison
lazy from ctrflow.tasks.classification.base_model import (
    copy_base_model,
    fingerprint_base_model,
    list_champion_inputs,
)
lazy from ctrflow.tasks.classification.evaluation import evaluate_scores
lazy from ctrflow.tasks.classification.gate import compare_with_champion
lazy from ctrflow.tasks.classification.model_comparison import compare_models
lazy from ctrflow.tasks.classification.predictor import ClickPredictor
lazy from ctrflow.tasks.classification.preprocessing import write_encoded_splits
lazy from ctrflow.tasks.classification.records import EvaluatedClassifier
lazy from ctrflow.tasks.classification.refit import refit_model
lazy from ctrflow.tasks.classification.report.figures import draw_variant_figures
lazy from ctrflow.tasks.classification.report.section import build_section
lazy from ctrflow.tasks.comparison import EvaluationData, LoadedModel


class ClassificationTask(Task[ClassifyRecipe]):
    name = "classify"
    description = "Train and compare click models."
    recipe_class = ClassifyRecipe
    models = MODELS
    predictor_types = ("classifier",)

    def get_sample_step(self) -> SampleStep:
        return SampleStep(Source, SampleConfig, _write_sample)

    def get_split_step(self) -> SplitStep[SplitConfig]:
        return SplitStep(SplitConfig, write_split)

    def get_preprocess_step(self) -> PreprocessStep[PreprocessConfig]:
        return PreprocessStep(PreprocessConfig, write_encoded_splits)

    def get_train_step(self) -> TrainStep[Variant]:
        # A lazy import would not resolve until `train_variant` runs, which is after the fork.
        from ctrflow.tasks.classification.distributed_training import launch_training

        def train_variant(
            encoded: Path, variant: Variant, weights: Path, scores: Path, log: ValidationLogger
        ) -> None:
            launch_training(encoded, variant, weights, scores, partial(log, "auroc"))

        return TrainStep(train_variant)

    def get_evaluate_step(self) -> EvaluateStep[Variant, EvaluatedClassifier]:
        return EvaluateStep(evaluate_scores, draw_variant_figures, _log_curves)

    def get_ensemble_step(self) -> EnsembleStep[Variant]:
        return EnsembleStep(MODELS[ENSEMBLE].fit)

    def get_refit_step(self) -> RefitStep[ClassifyRecipe]:
        return RefitStep(refit_model)

    def get_gate_step(self) -> GateStep:
        return GateStep(compare_with_champion)

    def get_report_step(self) -> ReportStep[ClassifyRecipe]:
        return ReportStep(build_section)

    def load_predictor(self, directory: Path) -> ClickPredictor:
        return ClickPredictor(directory)

    def compare_models(
        self, models: Mapping[str, LoadedModel[Any]], data: EvaluationData
    ) -> ModelComparison:
        return compare_models(models, data)

    def _get_main_table(self, recipe: ClassifyRecipe) -> tuple[Location, ColumnSelection]:
        location = get_training_location(recipe.data, recipe.columns)
        return location, FeatureReader(recipe.columns).select_columns(True, recipe.data.encoding)

    def _fingerprint_data(self, recipe: ClassifyRecipe) -> Source:
        data = recipe.data
        inputs = list_champion_inputs(recipe.register_as) if recipe.register_as else ()
        stored_names = (*recipe.columns.features, recipe.columns.label, recipe.columns.time)
        columns = recipe.columns.model_copy(
            update={
                "segments": recipe.evaluate.segments,
                "champion_inputs": tuple(name for name in inputs if name not in stored_names),
            }
        )
        base_model = None
        if model_source := recipe.train.warm_start:
            variants = recipe.expand_variants()
            base_model = (model_source, fingerprint_base_model(model_source, columns, variants))
        source = fingerprint_click_log(data, columns, data.shards, data.fixed_split_paths)
        return source.model_copy(update={"base_model": base_model})


def _write_sample(
    source: Source, config: SampleConfig, output_directory: Path, shards: Sequence[Path] = ()
) -> None:
    def write_base_model(directory: Path) -> None:
        if source.base_model:
            copy_base_model(*source.base_model, directory / BASE_MODEL_DIRECTORY)

    write_sample(source, config, output_directory, shards, write_base_model)


def _log_curves(result: EvaluatedClassifier, artifact: Any) -> None:
    """Write the test ROC curve and confusion matrix to KFP's ClassificationMetrics `artifact`."""
    test, curves = result.evaluation.test, result.evaluation.curves
    artifact.log_roc_curve(*curves.roc, curves.roc_thresholds)
    artifact.log_confusion_matrix(["non-click", "click"], [[test.tn, test.fp], [test.fn, test.tp]])
    artifact.metadata["display_name"] = result.variant.name
