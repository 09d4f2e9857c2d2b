"""The return value of `RecommenderSpec.fit`."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ctrflow.config.training import ValidationRecord
from ctrflow.tasks.recommendation.records import Diagnostics
from ctrflow.training.trainer import Trainer

Hyperparameters = dict[str, str | int | float]


@dataclass
class FitResult[Model]:
    model: Model
    """A Ranker or a Rater."""
    weights: dict[str, Tensor] = field(default_factory=dict)
    """The tensors to save, from which `RecommenderSpec.load` rebuilds `model`."""
    parameter_count: int = 0
    resolved_hyperparameters: Hyperparameters = field(default_factory=dict)
    history: list[ValidationRecord] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    reference_models: dict[str, Model] = field(default_factory=dict)
    """Raters that are not saved, by the name of the column that receives their predictions."""


def get_resolved_hyperparameters(trainer: Trainer[Any]) -> Hyperparameters:
    plan = trainer.plan._asdict()
    del plan["table_l2"]
    return plan | trainer.describe_step()
