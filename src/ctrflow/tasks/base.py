"""The contract between a task and the task-independent pipeline.

A task's `task.py` imports its step modules lazily, because the `steps` image has no PyTorch and
a saved model's environment has neither scikit-learn nor Matplotlib.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ctrflow.config.base import BaseConfig
from ctrflow.config.data import BaseSource
from ctrflow.config.recipe import Recipe
from ctrflow.config.training import ValidationRecord
from ctrflow.config.variant import BaseVariant
from ctrflow.tasks.model_registry import ModelRegistry
lazy from ctrflow.data.io.column_selection import ColumnSelection
lazy from ctrflow.data.io.locations import Location
lazy from ctrflow.tasks.column_resolution import resolve_columns
lazy from ctrflow.tasks.predictor import Predictor

if TYPE_CHECKING:  # @dataclass evaluates annotations, which would resolve a lazy import.
    from ctrflow.report.section import Section
    from ctrflow.results.evaluation_output import EvaluationOutput
    from ctrflow.results.model_comparison import ModelComparison
    from ctrflow.results.model_package import ModelPackage
    from ctrflow.results.release import GateDecision
    from ctrflow.tasks.comparison import EvaluationData, GateInputs, LoadedModel

type ValidationLogger = Callable[[str, ValidationRecord], None]
"""Takes the name of the primary metric and the record of one validation."""

TASK_STEP_NAMES = ("sample", "split", "preprocess", "train", "evaluate", "report")
"""The steps that run task-specific code."""


@dataclass(frozen=True)
class SampleStep:
    source_class: type[BaseSource]
    config_class: type[BaseConfig]
    write_sample: Callable[..., object]
    """(source, config, rows_directory), and then shard_directories if the recipe is sharded."""


@dataclass(frozen=True)
class SplitStep[Config: BaseConfig]:
    config_class: type[Config]
    write_split: Callable[[Path, Config, Path], object]
    """(rows_directory, config, splits_directory)"""


@dataclass(frozen=True)
class PreprocessStep[Config: BaseConfig]:
    config_class: type[Config]
    write_encoded: Callable[[Path, Path, Config, Path, Path, Path], object]
    """(rows, splits, config, encoded, encoder, profile), where each path is a directory."""


@dataclass(frozen=True)
class TrainStep[Variant: BaseVariant]:
    write_trained: Callable[[Path, Variant, Path, Path, ValidationLogger], object]
    """(encoded_directory, variant, weights_directory, scores_directory, log_validation)"""


@dataclass(frozen=True)
class EvaluateStep[Variant: BaseVariant, Result: BaseConfig]:
    evaluate_scores: Callable[[Path, Path, Variant], EvaluationOutput[Result]]
    """(scores_directory, encoder_directory, variant)"""
    draw_figures: Callable[[Result, Path], None]
    """(result, output_directory)"""
    log_curves: Callable[[Result, Any], None] | None = None
    """(result, KFP's ClassificationMetrics artifact)"""


@dataclass(frozen=True)
class EnsembleStep[Variant: BaseVariant]:
    write_ensemble: Callable[[Variant, Sequence[tuple[Path, Path]], Path, Path], object]
    """(variant, the (scores, weights) of each trained variant, weights, scores)"""


@dataclass(frozen=True)
class RefitStep[TaskRecipe: Recipe]:
    refit_model: Callable[[TaskRecipe, Path, Path, Path, Path], tuple[ModelPackage, Path]]
    """(recipe, the model's data, rows, splits, scratch) -> (package, weights_directory)"""


@dataclass(frozen=True)
class GateStep:
    compare_with_champion: Callable[[GateInputs], GateDecision]


@dataclass(frozen=True)
class ReportStep[TaskRecipe: Recipe]:
    build_section: Callable[[TaskRecipe, Path, Sequence[Path]], Section]
    """(recipe, profile_directory, evaluation directories of successful variants, best first)"""


class Task[TaskRecipe: Recipe](ABC):
    """A prediction problem: its recipe, models, steps and predictors.

    Each `get_*_step` method imports the modules of that step.
    """

    name: ClassVar[str]
    """The value of the recipe's `task` key."""
    description: ClassVar[str]
    recipe_class: type[TaskRecipe]
    models: ClassVar[ModelRegistry[Any]]
    predictor_types: ClassVar[tuple[str, ...]]
    """The names under a saved model's `data/` directory that `load_predictor` accepts."""

    def is_implied_by(self, settings: Mapping[str, Any]) -> bool:
        """Whether a recipe with these raw `settings` and no `task` key belongs to this task."""
        return False

    def get_input_locations(self, recipe: TaskRecipe) -> list[Location]:
        """Return the location of every input that `recipe` names."""
        data = recipe.data
        locations = [Location(path) for path in data.list_paths() if path != data.path]
        if data.path:
            main_location, _ = self._get_main_table(recipe)
            locations.append(main_location)
        return locations

    def fingerprint_source(self, recipe: TaskRecipe) -> BaseSource:
        """Hash the input data, together with the resolved settings that determine its parsing."""
        main_table = self._get_main_table(recipe) if recipe.data.path else None
        columns = resolve_columns(recipe.columns, main_table)
        return self._fingerprint_data(recipe.model_copy(update={"columns": columns}))

    def parse_variant(self, variant_json: str) -> BaseVariant:
        variant: BaseVariant = self.recipe_class.variant_class.model_validate_json(variant_json)
        return variant

    def get_step(self, step_name: str) -> object:
        """Import and return the step `step_name`, which is one of TASK_STEP_NAMES."""
        return getattr(self, f"get_{step_name}_step")()

    def is_evaluate_config_read_by_training(self, recipe: TaskRecipe) -> bool:
        """Whether the recipe's `evaluate` section belongs in the train step's cache key."""
        return False

    def get_ensemble_step(self) -> EnsembleStep[Any]:
        """Required only if the recipe class has an `ensemble_model`."""
        raise NotImplementedError

    def get_refit_step(self) -> RefitStep[TaskRecipe]:
        """Required only if a recipe can have `has_refit`."""
        raise NotImplementedError

    @abstractmethod
    def get_gate_step(self) -> GateStep: ...

    @abstractmethod
    def get_sample_step(self) -> SampleStep: ...

    @abstractmethod
    def get_split_step(self) -> SplitStep[Any]: ...

    @abstractmethod
    def get_preprocess_step(self) -> PreprocessStep[Any]: ...

    @abstractmethod
    def get_train_step(self) -> TrainStep[Any]: ...

    @abstractmethod
    def get_evaluate_step(self) -> EvaluateStep[Any, Any]: ...

    @abstractmethod
    def get_report_step(self) -> ReportStep[TaskRecipe]: ...

    @abstractmethod
    def load_predictor(self, directory: Path) -> Predictor:
        """Load the saved model in `directory`, whose name is one of `predictor_types`."""

    @abstractmethod
    def compare_models(
        self, models: Mapping[str, LoadedModel[Any]], data: EvaluationData
    ) -> ModelComparison:
        """Measure `models`, which have one predictor type, on rows that none was fitted on."""

    @abstractmethod
    def _get_main_table(self, recipe: TaskRecipe) -> tuple[Location, ColumnSelection]:
        """Return the location of the table at `data.path` and the columns to read from it."""

    @abstractmethod
    def _fingerprint_data(self, recipe: TaskRecipe) -> BaseSource:
        """Hash the input data of a recipe whose columns are resolved."""
