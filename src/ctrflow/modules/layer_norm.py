"""LayerNorm whose gradients do not depend on the number of threads."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm


class LayerNorm(nn.LayerNorm):
    """`y = (x - mean(x)) / sqrt(var(x) + eps) * weight + bias`.

    The affine transform is applied outside the fused kernel, which sums the gradients of `weight`
    and `bias` per thread.

    Paper: Ba et al., "Layer Normalization", 2016.

    Shapes: (..., *normalized_shape) -> the same.
    """

    def forward(self, input: Tensor) -> Tensor:
        normalized = layer_norm(input, self.normalized_shape, eps=self.eps)
        return torch.addcmul(self.bias.to(normalized), normalized, self.weight.to(normalized))
