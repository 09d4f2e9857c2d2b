"""The recipe's `tune` section: the budget and the space of a hyperparameter search."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from ctrflow.config.base import BaseConfig

MAX_TRIALS = 1000
MAX_CHOICES = 1000


class Range(BaseConfig):
    """A closed interval: of integers if both bounds are integers."""

    low: StrictInt | float
    high: StrictInt | float
    log: bool = False
    """Whether to sample uniformly on a logarithmic scale."""

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(
                f"tune.space: the range low={self.low}, high={self.high} needs "
                f"{'0 < ' if self.log else ''}low < high"
            )
        return self


Choices = Annotated[list[Any], Field(min_length=1, max_length=MAX_CHOICES)]
SearchSpace = Mapping[str, Range | Choices]
"""By dotted key."""


class TuneConfig(BaseConfig):
    trials: Annotated[int, Field(ge=0, le=MAX_TRIALS, strict=True)] = 0
    space: dict[str, Range | Choices] = Field(default_factory=dict)
    """If empty, each model's built-in space is searched."""

    @field_validator("space", mode="before")
    @classmethod
    def _parse_space(cls, space: Any) -> Any:
        return _flatten_space(space) if isinstance(space, dict) else space


def _flatten_space(space: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested sections to dotted keys, which `--set tune.space.train.KEY=...` creates."""
    flat: dict[str, Any] = {}
    for name, value in space.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and not value.keys() & Range.model_fields.keys():
            flat |= _flatten_space(value, f"{key}.")
        elif isinstance(value, dict) and not {"low", "high"} <= value.keys():
            raise ValueError(f"tune.space.{key} needs both low and high")
        elif isinstance(value, dict | list | Range):
            flat[key] = value
        else:
            raise ValueError(f"tune.space.{key} must be a list of values or {{low: A, high: B}}")
    return flat
