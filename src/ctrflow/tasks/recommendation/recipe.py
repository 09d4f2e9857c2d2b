"""The recipe of the recommendation task."""

from typing import Any, Literal, Self

from pydantic import model_validator

from ctrflow.config.base import BaseConfig
from ctrflow.config.recipe import Axis, BaseRecipe
from ctrflow.config.training import TrainConfig
from ctrflow.config.variant import EmbeddingDim
from ctrflow.tasks.recommendation.config import (
    EvaluateConfig,
    EventColumns,
    EventDataConfig,
    EventSampleConfig,
    EventSplitConfig,
    ModelName,
    NetworkConfig,
    PreprocessStepConfig,
    SplitStepConfig,
    TextConfig,
    Variant,
)
from ctrflow.tasks.recommendation.models.naecf.baselines import assign_baselines
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.tasks.recommendation.models.spec import RecommenderSpec

SPLIT_STRATEGY_PRIORITY = ("user", "time", "last", "random")
"""If the models' default strategies differ, the last of these is used."""
UNLIMITED_ITEMS = 2**31


class RecommendRecipe(BaseRecipe[Variant]):
    variant_class = Variant

    task: Literal["recommend"] = "recommend"
    data: EventDataConfig = EventDataConfig()
    columns: EventColumns = EventColumns()
    sample: EventSampleConfig = EventSampleConfig()
    split: EventSplitConfig
    preprocess: TextConfig = TextConfig()
    models: Axis[ModelName] = ("ease", "popularity")
    dims: Axis[EmbeddingDim] = (64,)
    network: NetworkConfig = NetworkConfig()
    train: TrainConfig = TrainConfig()
    evaluate: EvaluateConfig = EvaluateConfig()

    @model_validator(mode="before")
    @classmethod
    def _set_default_split_strategy(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(data.get("split", {}), dict)):
            return data
        models = data.get("models")
        names = [str(name).lower() for name in models] if isinstance(models, list | tuple) else []
        defaults = [MODELS[name].default_split_strategy for name in names if name in MODELS]
        strategy = max(defaults, key=SPLIT_STRATEGY_PRIORITY.index, default="user")
        return data | {"split": {"by": strategy} | data.get("split", {})}

    @model_validator(mode="after")
    def _validate_requirements(self) -> Self:
        first_spec, *other_specs = self.specs
        for spec in other_specs:
            if spec.objective_name != first_spec.objective_name:
                raise ValueError(
                    f"models must share one objective, but that of {first_spec.name} is "
                    f"{first_spec.objective_name} and that of {spec.name} is "
                    f"{spec.objective_name}; train them in separate runs"
                )
        for spec in self.specs:
            if self.split.by not in spec.split_strategies:
                raise ValueError(
                    f"{spec.name} does not support split.by={self.split.by}; "
                    f"use {' or '.join(spec.split_strategies)}"
                )
        if self.columns.items and not self.data.path:
            raise ValueError("columns.items requires data.path: generated data has no item table")
        for spec in self.specs:
            for key in spec.required_columns:
                self._require_column(spec.name, key)
            if spec.requires_content and not self.columns.content_columns:
                raise ValueError(f"{spec.name} requires columns.title, category or aspects")
        if self.sample.rating_above is not None:
            self._require_column("sample.rating_above", "rating")
        if self.sample.events:
            self._require_column("sample.events", "event")
        return self

    def _require_column(self, required_by: str, key: str) -> None:
        if not getattr(self.columns, key):
            raise ValueError(f"{required_by} requires columns.{key}")

    @property
    def specs(self) -> list[RecommenderSpec]:
        return [MODELS[name] for name in self.models]

    @property
    def is_rating_task(self) -> bool:
        return MODELS[self.models[0]].is_rating_task

    def expand_variants(self) -> list[Variant]:
        return assign_baselines(super().expand_variants())

    def get_step_configs(self) -> tuple[BaseConfig, BaseConfig, BaseConfig]:
        """Include what the models require but not their names, so that runs share these steps."""
        item_limits = [
            variant.network.max_items or UNLIMITED_ITEMS
            for variant in self.expand_variants()
            if variant.spec.reads_setting("network.max_items")
        ]
        split = SplitStepConfig(**dict(self.split), is_rating_task=self.is_rating_task)
        preprocess = PreprocessStepConfig(
            **dict(self.preprocess),
            builds_documents=any("review" in spec.required_columns for spec in self.specs),
            max_ease_items=max(item_limits, default=0),
        )
        return self.sample, split, preprocess
