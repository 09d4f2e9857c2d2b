"""FinalMLP: two gated MLP streams with a bilinear fusion."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctrflow.modules.mlp import LogitLayer, build_hidden_layers

GATE_HIDDEN_SIZE = 64


class FeatureGate(nn.Module):
    """`g = 2 sigmoid(W_2 relu(W_1 c + b_1) + b_2)`, with a learned context `c` that starts at 0.

    Shapes: no input -> (1, output_size).
    """

    def __init__(self, context_size: int, output_size: int) -> None:
        super().__init__()
        self.context = nn.Parameter(torch.zeros(1, context_size))
        self.hidden = nn.Linear(context_size, GATE_HIDDEN_SIZE)
        self.output = nn.Linear(GATE_HIDDEN_SIZE, output_size)

    def forward(self) -> Tensor:
        gate: Tensor = 2 * self.output(self.hidden(self.context).relu()).sigmoid()
        return gate


class FinalMLP(nn.Module):
    """With `x` the flattened embeddings, and `o_sj` the jth of `head_count` equal slices of `o_s`:

        o_s = MLP_s(g_s * x)        y = w . [o_1; o_2] + sum_j o_1j^T W_j o_2j

    Paper: Mao et al., "FinalMLP", 2023, in its form without context fields.

    Shapes: (batch_size, field_count, embedding_dim) -> (batch_size,).

    Args:
        field_count: The number of fields.
        embedding_dim: The size of a field's embedding, and of a gate's context.
        stream_sizes: The hidden widths of each of the two streams.
        head_count: The number of slices. It must divide the last width of both streams.
        layer_norm: Whether the streams use LayerNorm.
        dropout: The streams' dropout probability.
    """

    def __init__(
        self,
        field_count: int,
        embedding_dim: int,
        stream_sizes: tuple[Sequence[int], Sequence[int]],
        head_count: int,
        layer_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        input_size = field_count * embedding_dim
        self.gates = nn.ModuleList(FeatureGate(embedding_dim, input_size) for _ in stream_sizes)
        self.streams = nn.ModuleList(
            build_hidden_layers(input_size, sizes, layer_norm, dropout) for sizes in stream_sizes
        )
        first_size, second_size = (sizes[-1] for sizes in stream_sizes)
        self.read_out = LogitLayer(first_size + second_size)
        weight = torch.empty(head_count, first_size // head_count, second_size // head_count)
        self.fusion = nn.Parameter(weight.normal_(std=(2 / (weight.numel() + 1)) ** 0.5))

    def forward(self, embeddings: Tensor) -> Tensor:
        inputs = embeddings.flatten(1)
        first, second = (
            stream(gate() * inputs) for gate, stream in zip(self.gates, self.streams, strict=True)
        )
        bilinear = (first @ torch.block_diag(*self.fusion)).float() * second
        logits: Tensor = self.read_out(torch.cat([first, second], 1)) + bilinear.sum(1)
        return logits
