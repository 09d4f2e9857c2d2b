"""FCN: exponential and linear cross layers, without an MLP."""

import torch
from torch import Tensor, nn

from ctrflow.modules.dropout import ByteDropout
from ctrflow.modules.linear import Linear
from ctrflow.modules.mlp import LogitLayer


class HalfCrossLayer(nn.Module):
    """A cross layer whose matrix computes only half of the coordinates.

        c = W x        y = dropout(anchor * ([c; gamma * c + beta] + b) + x)

    If `size` is odd, the last coordinate of the concatenation is dropped.

    Shapes: two of (batch_size, size) -> (batch_size, size).
    """

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        half_size = (size + 1) // 2
        self.projection = Linear(size, half_size, bias=False)
        self.gamma = nn.Parameter(torch.ones(half_size))
        self.beta = nn.Parameter(torch.zeros(half_size))
        self.bias = nn.Parameter(torch.rand(size))
        self.dropout = ByteDropout(dropout)

    def forward(self, anchor: Tensor, input: Tensor) -> Tensor:
        half = self.projection(input).to(input.dtype)
        crossed = torch.cat([half, self.beta.addcmul(half, self.gamma)], 1)[:, : input.shape[1]]
        output: Tensor = self.dropout(input.addcmul(anchor, crossed + self.bias))
        return output


class FCN(nn.Module):
    """The mean logit of two branches of `HalfCrossLayer`, each with a linear read-out.

    The input `x_0` is the first halves of all embeddings, followed by the second halves. An
    exponential layer's anchor is its input, which doubles the degree of the interactions. A linear
    layer's anchor is `x_0`, which adds one degree.

    Paper: Li et al., "FCN: Fusing Exponential and Linear Cross Network", 2024.

    Shapes: (batch_size, field_count, embedding_dim) -> (batch_size,).

    Args:
        input_size: `field_count * embedding_dim`.
        exponential_layer_count: The depth of the first branch.
        linear_layer_count: The depth of the second branch.
        dropout: The dropout probability after each layer.
    """

    def __init__(
        self,
        input_size: int,
        exponential_layer_count: int,
        linear_layer_count: int,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.exponential_layers, self.linear_layers = (
            nn.ModuleList(HalfCrossLayer(input_size, dropout) for _ in range(count))
            for count in (exponential_layer_count, linear_layer_count)
        )
        self.exponential_read_out = LogitLayer(input_size)
        self.linear_read_out = LogitLayer(input_size)
        for module in self.modules():  # PyTorch's smaller default delays learning any cross.
            if isinstance(module, nn.Linear):
                nn.init.xavier_normal_(module.weight)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.compute_branch_logits(embeddings).mean(0)

    def compute_branch_logits(self, embeddings: Tensor) -> Tensor:
        """Return the logits of both branches, (2, batch_size)."""
        inputs = torch.cat([half.flatten(1) for half in embeddings.chunk(2, dim=2)], 1)
        exponential = linear = inputs
        for layer in self.exponential_layers:
            exponential = layer(exponential, exponential)
        for layer in self.linear_layers:
            linear = layer(inputs, linear)
        return torch.stack([self.exponential_read_out(exponential), self.linear_read_out(linear)])
