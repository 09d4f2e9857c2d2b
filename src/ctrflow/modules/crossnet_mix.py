"""The mixture of low-rank experts that replaces `W x + b` in a cross layer of DCN-V2."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from ctrflow.modules.linear import Linear

GATE_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": lambda scores: scores.softmax(1),
    "sigmoid": torch.sigmoid,
}


class MixtureOfExperts(nn.Module):
    """A gated sum of low-rank experts. Cross layers do not share a gate.

        y = sum_i G_i(x) (U_i tanh(C_i tanh(V_i x)) + b)

    Paper: Wang et al., "DCN V2", 2021.

    Shapes: (batch_size, width) -> (batch_size, width).

    Args:
        width: The number of inputs and of outputs.
        expert_count: The number of experts.
        rank: The size of each square matrix `C_i`.
        gate: The activation that G applies to a linear map of x; "constant" makes every G_i 1.
    """

    def __init__(
        self,
        width: int,
        expert_count: int,
        rank: int,
        gate: Literal["softmax", "sigmoid", "constant"] = "softmax",
    ) -> None:
        super().__init__()
        self.down = Linear(width, expert_count * rank, bias=False)
        bound = rank**-0.5
        self.within = nn.Parameter(torch.empty(expert_count, rank, rank).uniform_(-bound, bound))
        self.up = nn.Linear(expert_count * rank, width)
        self.gate = nn.Linear(width, expert_count, bias=False) if gate != "constant" else None
        self.gate_type = gate

    def forward(self, x: Tensor) -> Tensor:
        expert_count = len(self.within)
        hidden = self.down(x).tanh().unflatten(1, (expert_count, -1))
        hidden = (hidden.transpose(0, 1) @ self.within.mT).tanh().transpose(0, 1)
        if self.gate:
            gates = GATE_ACTIVATIONS[self.gate_type](self.gate(x))
        else:
            gates = x.new_ones(x.shape[0], expert_count)
        # The bias times the sum of the gates is one more column of the same matrix product.
        gated = torch.cat([(hidden * gates[..., None]).flatten(1), gates.sum(1, keepdim=True)], 1)
        return gated.to(x) @ torch.cat([self.up.weight, self.up.bias[:, None]], 1).T
