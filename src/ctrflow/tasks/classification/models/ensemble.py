"""A weighted mean of the probabilities of trained classifiers."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ctrflow.tasks.classification.config import Member, Variant
from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.models.base import Classifier, split_state
from ctrflow.tasks.classification.models.registry import build_classifier


class Ensemble(Classifier):
    """`sigmoid(logit) = sum_i weight_i sigmoid(scale_i z_i + offset_i)`, for logits `z_i`.

    An auxiliary label has the same weights, and no scale or offset.
    """

    def __init__(self, models: Sequence[Classifier], members: Sequence[Member]) -> None:
        super().__init__()
        self.members = nn.ModuleList(models)
        self.parameter_count = sum(model.count_parameters() for model in models)
        coefficients = [(member.weight, member.scale, member.offset) for member in members]
        self.weights, self.scales, self.offsets = torch.tensor(coefficients, dtype=torch.float64).T

    def forward(self, *features: Tensor) -> Tensor:
        return self.compute_label_logits(*features)[:, 0]

    def compute_label_logits(self, *features: Tensor) -> Tensor:
        members: Any = self.members
        logits = torch.stack([member.compute_label_logits(*features) for member in members], 2)
        main_logits = logits[:, :1] * self.scales + self.offsets
        logits = torch.cat([main_logits, logits[:, 1:].double()], 1)
        positive, negative = (
            (logsigmoid(values) + self.weights.log()).logsumexp(2) for values in (logits, -logits)
        )
        blended: Tensor = positive - negative
        return blended.float()

    def count_parameters(self) -> int:
        return self.parameter_count


def load_ensemble(variant: Variant, fields: Fields, state: Mapping[str, Tensor]) -> Ensemble:
    member_states = split_state(state, len(variant.members))
    models = [
        build_classifier(member.variant, fields, member_state)
        for member, member_state in zip(variant.members, member_states, strict=True)
    ]
    return Ensemble(models, variant.members)
