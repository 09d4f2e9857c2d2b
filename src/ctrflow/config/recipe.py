"""The recipe keys that all tasks share, and the expansion of a recipe into variants."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from operator import attrgetter
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import yaml
from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from ctrflow.config.base import BaseConfig, Count, flatten_settings, set_dotted_key
from ctrflow.config.cluster import ClusterConfig
from ctrflow.config.data import DataConfig, SampleConfig
from ctrflow.config.training import TrainConfig
from ctrflow.config.validation import describe_validation_error
from ctrflow.config.variant import BaseVariant, EmbeddingDim, VariantKey

MAX_VARIANTS = 1000
INFERRED_COLUMN_KEYS = ("delimiter", "decimal", "time_format", "time_unit")
GRID_SECTIONS = ("network", "train")

type Axis[Value] = Annotated[
    tuple[Value, ...],
    Field(min_length=1),
    AfterValidator(lambda values: tuple(dict.fromkeys(values))),
]
"""The values of one grid dimension: non-empty, with duplicates removed."""


class OptionalSteps(NamedTuple):
    """The parts of the DAG that only some recipes need. They are fixed when it is compiled."""

    is_sharded: bool = False
    has_ensemble: bool = False
    has_refit: bool = False
    has_gate: bool = False


class BaseRecipe[Variant: BaseVariant](BaseConfig):
    """A task's recipe narrows the types of these sections, and adds those of its variants."""

    variant_class: ClassVar[type[Any]]
    ensemble_model: ClassVar[str | None] = None
    """The entry of `models` that blends the other variants, if the task has one."""

    task: str
    name: Annotated[str, Field(pattern=r"^[^/\\\x00-\x1f]{1,100}$")] = "run"
    experiment: Annotated[str, Field(min_length=1, max_length=200)] = "ctrflow"
    register_as: Annotated[str, Field(pattern=r"^[\w][\w .-]{0,199}$")] | None = None
    data: DataConfig = DataConfig()
    columns: BaseConfig
    sample: SampleConfig = SampleConfig()
    split: BaseConfig
    preprocess: BaseConfig
    models: Axis[str]
    dims: Axis[EmbeddingDim] = (16,)
    seeds: Annotated[Count, Field(le=MAX_VARIANTS)] = 1
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    network: BaseConfig
    train: TrainConfig
    cluster: ClusterConfig = ClusterConfig()

    @field_validator("grid", mode="before")
    @classmethod
    def _parse_grid(cls, raw_grid: Any) -> Any:
        """Flatten nested keys to dotted keys, and validate the values of each."""
        if not isinstance(raw_grid, dict):
            raise ValueError(
                "grid must map keys to lists, such as train.learning_rate: [0.001, 0.004]"
            )
        flat_grid = flatten_settings(raw_grid)
        return {key: cls._parse_grid_values(key, values) for key, values in flat_grid.items()}

    @classmethod
    def _parse_grid_values(cls, key: str, values: Any) -> list[Any]:
        """Validate each value in a variant of the default model, and remove duplicates."""
        section, _, name = key.partition(".")
        if section not in GRID_SECTIONS or name in ("seed", "device", "warm_start"):
            raise ValueError(
                f"grid cannot range over {key}: it accepts network.* and train.* keys other than "
                "train.seed, train.device and train.warm_start; models, dims and seeds are "
                "top-level keys"
            )
        if not (isinstance(values, list | tuple) and 0 < len(values) <= MAX_VARIANTS):
            raise ValueError(f"grid.{key} must be a list of 1 to {MAX_VARIANTS:,} values")
        default_model = cls.model_fields["models"].default[0]
        values_by_variant_name = {}
        for value in values:
            settings = {"model": default_model, "varied": (key,)}
            set_dotted_key(settings, key, value)
            try:
                variant = cls.variant_class.model_validate(settings)
            except ValidationError as error:
                message = describe_validation_error(error, cls.variant_class)
                raise ValueError(f"grid: {message}") from error
            parent_key = key.rpartition(".")[0]
            if not isinstance(attrgetter(parent_key)(variant), BaseConfig):
                raise ValueError(f"grid cannot range over {key}: list the values of {parent_key}")
            values_by_variant_name[variant.name] = variant.get_axes()[key]
        return list(values_by_variant_name.values())

    @model_validator(mode="after")
    def _validate_data_and_grid(self) -> Self:
        axes_by_model = [self._get_model_axes(name) for name in self.trained_models]
        variant_count = sum(math.prod(map(len, axes.values())) for axes in axes_by_model)
        if variant_count > MAX_VARIANTS:
            raise ValueError(
                f"the grid has {variant_count:,} variants; the limit is {MAX_VARIANTS:,}"
            )
        if self.has_ensemble and variant_count < 2:
            raise ValueError(
                f"{self.ensemble_model} blends 2 or more other variants, and the run has "
                f"{variant_count}; add models, dims or seeds"
            )
        if not (self.data.path or self.data.generated_rows):
            raise ValueError("the recipe names no data: pass --data FILE or set data.path")
        for key in self.grid:
            if not any(key in axes for axes in axes_by_model):
                raise ValueError(f"grid: none of the models {', '.join(self.models)} uses {key}")
        return self

    @property
    def has_ensemble(self) -> bool:
        return self.ensemble_model in self.models

    @property
    def has_refit(self) -> bool:
        return False

    @property
    def has_gate(self) -> bool:
        """Whether the publish step compares the best variant with the registry's champion."""
        return bool(self.register_as)

    def get_optional_steps(self) -> OptionalSteps:
        return OptionalSteps(self.is_sharded, self.has_ensemble, self.has_refit, self.has_gate)

    @property
    def trained_models(self) -> list[str]:
        return [name for name in self.models if name != self.ensemble_model]

    def list_model_paths(self) -> list[str]:
        """Return the saved models that the run reads from a file system."""
        return []

    @property
    def max_shard_count(self) -> int:
        return 1

    @property
    def is_sharded(self) -> bool:
        """Whether the DAG reads the data in a parallel loop over shards."""
        return self.max_shard_count > 1

    @property
    def max_process_count(self) -> int:
        """The largest `train.processes` of any variant."""
        return 1

    @classmethod
    def get_model_settings(cls, name: str) -> dict[str, Any]:
        """Return the variant fields that the entry `name` of `models` determines."""
        return {"model": name}

    def expand_variants(self) -> list[Variant]:
        """Return a variant for each trained model and each combination of the axes that it uses."""
        variants = []
        for name in self.trained_models:
            axes = self._get_model_axes(name)
            varied_keys = [key for key in self.grid if key in axes]
            for values in product(*axes.values()):
                settings = self._get_base_settings(name) | {"varied": varied_keys}
                for key, value in zip(axes, values, strict=True):
                    set_dotted_key(settings, key, value)
                variants.append(self.variant_class.model_validate(settings))
        return variants

    def get_ensemble_variant(self) -> Variant | None:
        if not (self.ensemble_model and self.has_ensemble):
            return None
        settings = self._get_base_settings(self.ensemble_model)
        variant: Variant = self.variant_class.model_validate(settings)
        return variant

    def list_result_keys(self) -> list[VariantKey]:
        """Return the key of each row of the results: the trained variants, then any ensemble."""
        variants = [*self.expand_variants(), self.get_ensemble_variant()]
        return [variant.get_key() for variant in variants if variant]

    def _get_base_settings(self, name: str) -> dict[str, Any]:
        """Return a new dict of the settings that all variants of the model `name` share.

        Settings that the model does not use are omitted, which keeps them out of its cache key.
        """
        settings = {key: value for key, value in self if key in self.variant_class.model_fields}
        settings |= self.get_model_settings(name)
        for section in GRID_SECTIONS:
            settings[section] = {
                key: value
                for key, value in settings[section].model_dump().items()
                if self.variant_class.uses_setting(settings["model"], f"{section}.{key}")
            }
        return settings

    def _get_model_axes(self, name: str) -> dict[str, Sequence[Any]]:
        """Return the values, by dotted key, of the grid dimensions that the model `name` uses."""
        model = self.get_model_settings(name)["model"]
        all_axes: dict[str, Sequence[Any]] = {"embedding_dim": self.dims, **self.grid}
        model_axes = {
            key: values
            for key, values in all_axes.items()
            if self.variant_class.uses_setting(model, key)
        }
        return model_axes | {"train.seed": range(self.train.seed, self.train.seed + self.seeds)}

    def get_step_configs(self) -> tuple[BaseConfig, BaseConfig, BaseConfig]:
        """Return the configs of the sample, split and preprocess steps."""
        return self.sample, self.split, self.preprocess

    def with_resolved_columns(self, columns: BaseConfig) -> Self:
        """Return a copy with the values that the data steps resolved for `columns`."""
        inferred = {
            key: value
            for key, value in columns
            if key in INFERRED_COLUMN_KEYS and hasattr(self.columns, key)
        }
        return self.model_copy(update={"columns": self.columns.model_copy(update=inferred)})

    def narrow_to(self, key: VariantKey, overrides: Mapping[str, Any]) -> Self:
        """Return the recipe that trains only the variant `key`, untuned, with `overrides` set."""
        settings = self.model_dump(exclude={"grid", "seeds", "tune"})
        axes = dict(key.axes)
        settings["models"], axes["train.seed"] = [axes.pop("model")], axes.pop("seed")
        if embedding_dim := axes.pop("embedding_dim"):
            settings["dims"] = [embedding_dim]
        for dotted_key, value in (axes | dict(overrides)).items():
            set_dotted_key(settings, dotted_key, value)
        return self.model_validate(settings)

    def to_yaml(self) -> str:
        settings = self.model_dump(mode="json")
        settings["cluster"] = settings.pop("cluster")  # Moves it after the task-specific sections.
        return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


Recipe = BaseRecipe[Any]
