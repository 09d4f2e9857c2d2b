"""Multi-gate mixture of experts: shared experts, with a gate and a tower for each label."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctrflow.modules.linear import Linear
from ctrflow.modules.mlp import DNN, build_hidden_layers


class MMoE(nn.Module):
    """With the flattened input x, for each label t:

        f_e = dropout(relu(W_e x + b_e))        g_t = softmax(V_t x + c_t)
        y_t = DNN_t(sum_e g_te f_e)

    Paper: Ma et al., "Modeling Task Relationships in Multi-task Learning with Multi-gate
    Mixture-of-Experts", 2018.

    Shapes: (batch_size, ...), with `input_size` elements per example -> (batch_size, label_count).

    Args:
        input_size: The number of elements per example.
        label_count: The number of outputs.
        expert_count: The number of experts.
        expert_size: The width of each expert.
        tower_sizes, layer_norm, dropout: Those of each label's DNN.
    """

    def __init__(
        self,
        input_size: int,
        label_count: int,
        expert_count: int,
        expert_size: int,
        tower_sizes: Sequence[int],
        layer_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.expert_count = expert_count
        self.experts = build_hidden_layers(input_size, [expert_count * expert_size], False, dropout)
        self.gates = Linear(input_size, label_count * expert_count)
        self.towers = nn.ModuleList(
            DNN(expert_size, tower_sizes, layer_norm, dropout) for _ in range(label_count)
        )

    def forward(self, embeddings: Tensor) -> Tensor:
        inputs = embeddings.flatten(1)
        experts = self.experts(inputs).unflatten(1, (self.expert_count, -1))
        gates = self.gates(inputs).unflatten(1, (-1, self.expert_count)).softmax(2)
        mixtures = (gates @ experts).unbind(1)
        logits = [tower(mixture) for tower, mixture in zip(self.towers, mixtures, strict=True)]
        return torch.stack(logits, 1)
