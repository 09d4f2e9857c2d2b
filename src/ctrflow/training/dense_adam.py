"""AdamW for a network's dense parameters."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

BETA1, BETA2 = 0.9, 0.999
EPSILON = 1e-8


class DenseAdam:
    """PyTorch's fused kernel, with state at fixed addresses so that a CUDA graph can replay it.

    `torch.optim.AdamW` would import PyTorch's compiler, which takes longer than a small variant.
    """

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        self.parameters, self.weight_decay = list(parameters), weight_decay
        self.first_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.step_counts = [parameter.new_zeros(()) for parameter in self.parameters]

    def get_state_tensors(self) -> list[Tensor]:
        return [*self.first_moments, *self.second_moments, *self.step_counts]

    def compute_gradients(
        self, loss: Tensor, inputs: Sequence[Tensor] = ()
    ) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """Return the gradients of the parameters, and those of `inputs`."""
        # Unlike backward(), grad() does not copy the gradients.
        gradients = torch.autograd.grad(loss, [*inputs, *self.parameters], materialize_grads=True)
        return gradients[len(inputs) :], gradients[: len(inputs)]

    @torch.no_grad()
    def apply_gradients(self, gradients: Sequence[Tensor], learning_rate: float | Tensor) -> None:
        adamw(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self.first_moments,
            self.second_moments,
            [],
            self.step_counts,
            fused=True,
            amsgrad=False,
            beta1=BETA1,
            beta2=BETA2,
            lr=learning_rate,
            weight_decay=self.weight_decay,
            eps=EPSILON,
            maximize=False,
        )
