"""The cross network of DCN-V2."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from ctrflow.modules.linear import Linear
from ctrflow.modules.mlp import DNN, LogitLayer
from ctrflow.modules.precision import get_matmul_dtype


class DCNv2(nn.Module):
    """Cross layers, optionally combined with a DNN.

        x_(k+1) = x_0 * f_k(x_k) + x_k

    `x_0` concatenates the first `field_sizes[i]` coordinates of each field i.

    Paper: Wang et al., "DCN V2", 2021.

    Shapes: (batch_size, field_count, max(field_sizes)) -> (batch_size,).

    Args:
        field_sizes: The embedding size of each field.
        layers: Each `f_k`, with `sum(field_sizes)` inputs and outputs. `build_cross_layer` gives
            `W x + b`, and `MixtureOfExperts` gives the mixture of low-rank experts.
        structure: With `x_K` the last cross output, the logit is `w . x_K` ("alone"), `DNN(x_K)`
            ("stacked") or `w . x_K + DNN(x_0)` ("parallel").
        hidden_sizes, layer_norm, dropout: The arguments of the DNN.
    """

    coordinates: Tensor

    def __init__(
        self,
        field_sizes: Sequence[int],
        layers: Sequence[nn.Module],
        structure: Literal["parallel", "stacked", "alone"] = "alone",
        hidden_sizes: Sequence[int] = (),
        layer_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.field_sizes, width = list(field_sizes), sum(field_sizes)
        coordinates = [
            field_index * max(field_sizes) + offset
            for field_index, size in enumerate(field_sizes)
            for offset in range(size)
        ]
        self.register_buffer("coordinates", torch.tensor(coordinates), persistent=False)
        self.layers = nn.ModuleList(layers)

        def build_dnn() -> DNN:
            return DNN(width, hidden_sizes, layer_norm, dropout)

        self.beside = build_dnn() if structure == "parallel" else None
        self.read_out = build_dnn() if structure == "stacked" else LogitLayer(width)

    def forward(self, embeddings: Tensor) -> Tensor:
        x0 = x = self._concatenate_fields(embeddings).to(get_matmul_dtype(embeddings))
        for layer in self.layers:
            x = (x0 * layer(x)).add_(x)  # The backward of addcmul makes twice as many passes.
        output: Tensor = self.read_out(x)
        return output + self.beside(x0) if self.beside else output

    def compute_interactions(self, embeddings: Tensor) -> Tensor | None:
        """Return the Frobenius norm of each field-by-field block of the first layer's W.

        Each entry of W is first scaled by the standard deviations of its two coordinates in the
        batch. Returns None if there is no first layer, or if it is not linear.
        """
        if not self.layers or not isinstance(self.layers[0], nn.Linear | nn.Sequential):
            return None
        x = self._concatenate_fields(embeddings)
        identity = torch.eye(x.shape[1], device=x.device)
        weight = (self.layers[0](identity) - self.layers[0](0 * identity[:1])).T
        deviations = x.std(0, correction=0)
        squares = (deviations[:, None] * weight * deviations).square()
        row_sums = torch.stack([block.sum(0) for block in squares.split(self.field_sizes)])
        block_sums = [block.sum(1) for block in row_sums.split(self.field_sizes, 1)]
        return torch.stack(block_sums, 1).sqrt()

    def _concatenate_fields(self, embeddings: Tensor) -> Tensor:
        x = embeddings.flatten(1)
        return x if x.shape[1] == len(self.coordinates) else x.index_select(1, self.coordinates)


def build_cross_layer(width: int, rank: int | None = None) -> nn.Module:
    """Return `W x + b`, where W is a full matrix or, given a `rank`, the product `U V`."""
    if rank is None:
        return Linear(width, width)
    return nn.Sequential(Linear(width, rank, bias=False), Linear(rank, width))
