"""The recipe of the click pipeline."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from ctrflow.config.base import is_model_uri
from ctrflow.config.data import ClickLogConfig, Columns, SplitConfig
from ctrflow.config.recipe import Axis, BaseRecipe
from ctrflow.config.training import Auto
from ctrflow.config.tuning import TuneConfig
from ctrflow.tasks.classification.config import (
    EvaluateConfig,
    ExplainConfig,
    FitConfig,
    NetworkConfig,
    PreprocessConfig,
    Variant,
)
from ctrflow.tasks.classification.models.registry import ENSEMBLE, MODELS, list_default_models
from ctrflow.tasks.classification.search_space import validate_search_space


class ClassifyRecipe(BaseRecipe[Variant]):
    variant_class = Variant
    ensemble_model = ENSEMBLE

    task: Literal["classify"] = "classify"
    data: ClickLogConfig = ClickLogConfig()
    columns: Columns = Columns()
    split: SplitConfig = SplitConfig()
    preprocess: PreprocessConfig = PreprocessConfig()
    models: Axis[Annotated[str, AfterValidator(MODELS.validate_name)]] = list_default_models()
    network: NetworkConfig = NetworkConfig()
    train: FitConfig = FitConfig()
    explain: ExplainConfig = ExplainConfig()
    evaluate: EvaluateConfig = EvaluateConfig()
    tune: TuneConfig = TuneConfig()
    refit: bool | Auto = "auto"

    @property
    def has_refit(self) -> bool:
        if self.refit == "auto":
            return self.split.by == "time" and not self.data.fixed_split_paths
        return self.refit

    def list_model_paths(self) -> list[str]:
        source = self.train.warm_start
        return [source] if source and not is_model_uri(source) else []

    @property
    def max_shard_count(self) -> int:
        return self.data.shards

    @property
    def max_process_count(self) -> int:
        return max(variant.train.processes for variant in self.expand_variants())

    @model_validator(mode="before")
    @classmethod
    def _add_default_models(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        columns = settings.get("columns")
        items = dict(columns).items() if isinstance(columns, dict | Columns) else ()
        return {"models": list_default_models([key for key, value in items if value])} | settings

    @model_validator(mode="after")
    def _validate_tuning(self) -> Self:
        if self.tune.space and not self.tune.trials:
            raise ValueError("tune.space has no effect with tune.trials=0; set tune.trials")
        validate_search_space(self.expand_variants())
        return self

    @model_validator(mode="after")
    def _validate_column_references(self) -> Self:
        if self.columns.champion_inputs:
            raise ValueError("unknown key 'columns.champion_inputs'")
        if self.columns.segments:
            raise ValueError("unknown key 'columns.segments'; did you mean 'evaluate.segments'?")
        for name in set(self.evaluate.segments) & set(self.columns.list_valued):
            raise ValueError(
                f"evaluate.segments: '{name}' is multi-valued; a row needs one segment"
            )
        if self.split.by == "group" and not self.columns.group:
            raise ValueError("split.by=group requires columns.group")
        for variant in self.expand_variants():
            for key in variant.spec.required_columns:
                if not getattr(self.columns, key, None):
                    raise ValueError(f"{variant.model} requires columns.{key}")
            if self.columns.auxiliary_labels and variant.train.keep_negatives < 1:
                raise ValueError(
                    f"train.keep_negatives={variant.train.keep_negatives:g} would bias "
                    "columns.auxiliary_labels; use sample.rows instead"
                )
            field_dims = variant.network.field_dims
            for name in sorted(field_dims) if isinstance(field_dims, dict) else ():
                if name not in self.columns.features:
                    raise ValueError(f"network.field_dims key '{name}' is not a feature column")
        return self
