"""The interface between the train step and a click model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from ctrflow.data.schema import LABEL
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import Fields

if TYPE_CHECKING:  # A predictor imports this module, and needs no training code.
    from ctrflow.config.training import ValidationRecord
    from ctrflow.training.checkpoint import Checkpoint
    from ctrflow.training.device import Hardware
    from ctrflow.training.examples import Examples


class Classifier(nn.Module, ABC):
    """Maps standardized numbers, category codes and multi-valued codes to one logit per row."""

    bias: Tensor
    """Added to every logit. The train step adjusts it for `train.keep_negatives`."""

    @abstractmethod
    def count_parameters(self) -> int: ...

    def compute_label_logits(self, *features: Tensor) -> Tensor:
        """Return (batch_size, labels): the main label's logits, then the auxiliary labels'."""
        logits: Tensor = self(*features)
        return logits[:, None]

    def compute_interactions(self, *features: Tensor) -> dict[str, Tensor]:
        """Return (field_count, field_count) interaction strengths, by term name."""
        return {}


def split_state(state: Mapping[str, Tensor], count: int) -> list[dict[str, Tensor]]:
    """Return the states of `count` models, from tensors named `<list>.<index>.<name>`."""
    states: list[dict[str, Tensor]] = [{} for _ in range(count)]
    for key, tensor in state.items():
        _, index, name = key.split(".", 2)
        states[int(index)][name] = tensor
    return states


@dataclass(frozen=True, kw_only=True)
class FitContext:
    """The argument of `ClassifierSpec.fit`."""

    variant: Variant
    fields: Fields
    encoded_directory: Path
    train_mask: NDArray[np.bool_]
    """Selects the rows of the training split to fit."""
    logit_correction: float
    """Added to the fitted logits, it compensates for the negatives that `train_mask` excludes."""
    validation_examples: "Examples"
    validate: Callable[[nn.Module], tuple[float, float]]
    """Returns a model's validation log loss and AUROC, with `logit_correction` applied."""
    on_validation: "Callable[[ValidationRecord], None]"
    hardware: "Hardware"
    scratch_directory: Path | None
    checkpoint: "Checkpoint | None"
    entry_count: float = 0
    """The mean number of a row's values in list-valued fields."""
    label_column: str = LABEL
    """The stored label to fit. A model that is not a network is fitted once for each label."""


@dataclass(frozen=True)
class FitResult:
    model: Classifier
    seconds: float
    """The duration of fitting and validation, without data loading."""
    resolved_hyperparameters: Mapping[str, str | float]
    history: "Sequence[ValidationRecord]" = ()
    exhausted_limit: str | None = None
    """The setting and its value, if it ended the training while the score was still improving."""
    variant: Variant | None = None
    """The variant that `load` needs to rebuild `model`, if fitting selected any of its settings."""
