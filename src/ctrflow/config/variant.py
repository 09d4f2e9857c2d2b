"""A variant: one point of a recipe's grid, with all its settings."""

from abc import abstractmethod
from collections.abc import Mapping
from operator import attrgetter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field

from ctrflow.artifacts.manifest import hash_json
from ctrflow.config.base import BaseConfig, Count, set_dotted_key
from ctrflow.config.training import TrainConfig

REFIT_SUFFIX = "-refit"

EmbeddingDim = Annotated[Count, Field(le=1024)]
Width = Annotated[Count, Field(le=16_384)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1, max_length=16)]
Dropout = Annotated[float, Field(ge=0, le=0.95)]


def _convert_lists_to_tuples(axes: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in axes.items()}


class VariantKey(BaseConfig):
    """A variant's name and coordinates in the grid, for any task."""

    name: str
    configuration: str
    model: str
    axes: Annotated[dict[str, Any], AfterValidator(_convert_lists_to_tuples)]


class BaseVariant(BaseConfig):
    model: str
    alias: str | None = None
    """The model's name in the recipe, if that differs from `model`."""
    embedding_dim: EmbeddingDim | None = None
    train: TrainConfig = TrainConfig()
    is_refit: bool = Field(default=False, exclude_if=lambda is_refit: not is_refit)
    """Whether it was also trained on the run's held-out rows, and so has no metrics."""
    varied: tuple[str, ...] = ()
    """The dotted keys of the recipe's `grid` that this model uses."""

    @classmethod
    @abstractmethod
    def uses_setting(cls, model: str, key: str) -> bool:
        """Whether `model` reads `key`: `embedding_dim`, or a `network.*` or `train.*` key."""

    @property
    def display_model_name(self) -> str:
        return self.alias or self.model

    @property
    def name(self) -> str:
        return f"{self.configuration}-s{self.train.seed}" + REFIT_SUFFIX * self.is_refit

    @property
    def configuration(self) -> str:
        """The variant's name without the seed."""
        parts = [self.display_model_name]
        if self.embedding_dim:
            parts.append(f"d{self.embedding_dim}")
        axes = self.get_axes()
        for key in self.varied:
            _, _, key_in_section = key.partition(".")
            parts.append(f"{key_in_section}={format_setting_value(axes[key])}")
        return "-".join(parts)

    def replace_settings(self, settings: Mapping[str, Any]) -> Self:
        """Return a validated copy with the dotted keys in `settings` set."""
        values = self.model_dump()
        for key, value in settings.items():
            set_dotted_key(values, key, value)
        return self.model_validate(values)

    def get_axes(self) -> dict[str, Any]:
        """Return the variant's value on each dimension of the grid."""
        standard_axes = {
            "model": self.display_model_name,
            "embedding_dim": self.embedding_dim,
            "seed": self.train.seed,
        }
        return standard_axes | {key: attrgetter(key)(self) for key in self.varied}

    def get_key(self) -> VariantKey:
        return VariantKey(
            name=self.name,
            configuration=self.configuration,
            model=self.display_model_name,
            axes=self.get_axes(),
        )


def format_setting_value(value: object) -> str:
    """Format a setting's value for a label or a file name."""
    if isinstance(value, dict):
        return hash_json(value)[:6]
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()
