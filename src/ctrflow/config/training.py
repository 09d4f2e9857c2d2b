"""Settings of the training loop, and its validation records."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat

from ctrflow.config.base import BaseConfig, Count, Seed

Auto = Literal["auto"]
StepMode = Literal["sparse", "static", "cuda-graph", "compiled"]
REFERENCE_ROWS, REFERENCE_FIELDS = 80_000, 39
DEFAULT_LEARNING_RATE = 4e-3


class TrainConfig(BaseConfig):
    seed: Seed = 0
    batch_size: Annotated[Count, Field(le=1 << 20)] | Auto = "auto"
    max_epochs: Annotated[Count, Field(le=10_000)] | Auto = "auto"
    checks_per_epoch: Annotated[Count, Field(le=1000)] | Auto = "auto"
    patience: Count = 5
    min_gain: NonNegativeFloat = 1e-4
    learning_rate: PositiveFloat | Auto = "auto"
    table_learning_rate: PositiveFloat | Auto = "auto"
    warm_up: NonNegativeFloat = 0.2
    schedule: Literal["constant", "cosine"] = "constant"
    average: bool = True
    table_l2: NonNegativeFloat | Auto = "auto"
    weight_decay: NonNegativeFloat = 0.0
    checkpoint_seconds: NonNegativeFloat = 60.0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    step: StepMode | Auto = "auto"

    def resolve_plan(self, row_count: int, field_count: int = REFERENCE_FIELDS) -> "TrainingPlan":
        """Resolve the `auto` settings for `row_count` training rows."""
        relative_size = row_count / REFERENCE_ROWS
        # With fewer fields each has a larger effect, which needs a smaller penalty.
        l2 = (
            1e-3
            * max(1 / relative_size, relative_size**-0.8)
            * min(field_count / REFERENCE_FIELDS, 1)
        )
        defaults = TrainingPlan(
            batch_size=1 << min(max(round(math.log2(512 * relative_size**0.5)), 6), 13),
            max_epochs=self.resolve_max_epochs(row_count),
            checks_per_epoch=min(max(round(2 * relative_size**0.25), 1), 8),
            table_l2=float(f"{l2:.2g}"),
            learning_rate=DEFAULT_LEARNING_RATE,
        )
        configured = {name: getattr(self, name) for name in TrainingPlan._fields}
        return defaults._replace(
            **{name: value for name, value in configured.items() if value != "auto"}
        )

    def resolve_max_epochs(self, row_count: int) -> int:
        """Return the value of `max_epochs: auto`."""
        return estimate_epoch_count(row_count)


def estimate_epoch_count(row_count: int) -> int:
    """Return the number of epochs in which a network converges on a typical click log."""
    return min(max(round(8 * (row_count / REFERENCE_ROWS) ** -0.2), 3), 16)


def count_stalled_validations(history: "Sequence[ValidationRecord]", min_gain: float) -> int:
    """Count the validations since the last one that improved the score by `min_gain`."""
    count, threshold = 0, -math.inf
    for record in history:
        count += 1
        if record.val_score > threshold:
            threshold, count = record.val_score + min_gain, 0
    return count


class TrainingPlan(NamedTuple):
    """The settings of `TrainConfig` that may be `auto`, resolved."""

    batch_size: int
    max_epochs: int
    checks_per_epoch: int
    table_l2: float
    learning_rate: float


class ValidationRecord(BaseConfig):
    """The metrics of one validation during training."""

    epoch: float
    train_loss: float
    val_loss: float
    val_score: float
    """The metric that early stopping monitors; higher is better."""
    seconds: float
    """Time spent in training steps since the previous validation."""
