"""The second-order term of a factorization machine."""

from typing import Any

import torch
from torch import Tensor, nn


class FM(nn.Module):
    """The sum of the dot products of all pairs of field embeddings `e_i`.

        y = sum_{i<j} <e_i, e_j> = (|sum_i e_i|^2 - sum_i |e_i|^2) / 2

    Paper: Rendle, "Factorization Machines", 2010. The first-order term is not included.

    Shapes: (batch_size, field_count, embedding_dim) -> (batch_size,).
    """

    def forward(self, embeddings: Tensor) -> Tensor:
        output: Tensor = _PairwiseDotProducts.apply(embeddings)
        return output


class _PairwiseDotProducts(torch.autograd.Function):
    """Has an explicit backward, which reads the embeddings twice instead of five times."""

    @staticmethod
    def forward(ctx: Any, embeddings: Tensor) -> Tensor:
        field_sum = embeddings.sum(1)
        ctx.save_for_backward(embeddings, field_sum)
        sum_of_squares: Tensor = torch.linalg.vector_norm(embeddings.flatten(1), dim=1).square()
        return (field_sum.square().sum(1) - sum_of_squares) / 2

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        embeddings, field_sum = ctx.saved_tensors
        scale = gradient[:, None, None].expand(-1, 1, embeddings.shape[2]).contiguous()
        return torch.addcmul(field_sum[:, None] * scale, embeddings, scale, value=-1)
