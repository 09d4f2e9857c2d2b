"""A multilayer perceptron that outputs one logit."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from ctrflow.modules.dropout import ByteDropout
from ctrflow.modules.layer_norm import LayerNorm
from ctrflow.modules.linear import Linear


def compute_halving_widths(input_size: int) -> tuple[int, ...]:
    """Return P, P/2 and P/4, where P is the largest power of two that is at most `input_size`."""
    max_width = 1 << (input_size.bit_length() - 1)
    return tuple(max(max_width >> layer_index, 1) for layer_index in range(3))


def build_hidden_layers(
    input_size: int, hidden_sizes: Sequence[int], layer_norm: bool = False, dropout: float = 0.0
) -> nn.Sequential:
    """Return the layers `h_k = dropout(relu(norm(W_k h_(k-1) + b_k)))`."""
    layers = nn.Sequential()
    for in_features, out_features in pairwise([input_size, *hidden_sizes]):
        layers.append(Linear(in_features, out_features))
        if layer_norm:
            layers.append(LayerNorm(out_features))
        layers.append(nn.ReLU())
        layers.append(ByteDropout(dropout))
    return layers


class LogitLayer(nn.Linear):
    """`y = w . x`, in float32: a bfloat16 matrix product would give many tied scores.

    Shapes: (batch_size, input_size) -> (batch_size,).
    """

    def __init__(self, input_size: int) -> None:
        super().__init__(input_size, 1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return (input * self.weight).sum(1)


class DNN(nn.Module):
    """A ReLU network on the flattened input `h_0`.

        h_k = dropout(relu(norm(W_k h_(k-1) + b_k)))        y = w . h_K

    Paper: the deep component of Guo et al., "DeepFM", 2017.

    Shapes: (batch_size, ...), with `input_size` elements per example -> (batch_size,).

    Args:
        input_size: The number of elements per example.
        hidden_sizes: The width of each hidden layer.
        layer_norm: Whether `norm` is LayerNorm or the identity.
        dropout: The dropout probability.
    """

    def __init__(
        self,
        input_size: int,
        hidden_sizes: Sequence[int],
        layer_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.blocks = build_hidden_layers(input_size, hidden_sizes, layer_norm, dropout)
        self.read_out = LogitLayer(hidden_sizes[-1])

    def forward(self, embeddings: Tensor) -> Tensor:
        output: Tensor = self.read_out(self.blocks(embeddings.flatten(1)))
        return output
