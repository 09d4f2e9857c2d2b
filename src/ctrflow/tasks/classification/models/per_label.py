"""One classifier for each label, for the models that cannot train several labels jointly."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.models.base import Classifier, split_state


class PerLabelClassifier(Classifier):
    def __init__(self, models: Sequence[Classifier]) -> None:
        """The first of `models` is the main label's."""
        super().__init__()
        self.labels = nn.ModuleList(models)
        self.parameter_count = sum(model.count_parameters() for model in models)

    def forward(self, *features: Tensor) -> Tensor:
        logits: Tensor = self.labels[0](*features)
        return logits

    def compute_label_logits(self, *features: Tensor) -> Tensor:
        return torch.stack([model(*features) for model in self.labels], 1)

    def count_parameters(self) -> int:
        return self.parameter_count


def load_per_label_model(
    variant: Variant, fields: Fields, state: Mapping[str, Tensor]
) -> PerLabelClassifier:
    states = split_state(state, 1 + len(fields.auxiliary_labels))
    return PerLabelClassifier([variant.spec.load(variant, fields, each) for each in states])
