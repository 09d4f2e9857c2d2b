"""A Transformer over event sequences, in which an event attends to itself and to earlier events."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ctrflow.modules.dropout import ByteDropout
from ctrflow.modules.layer_norm import LayerNorm

HEAD_SLOPES = (1 / 4, 1 / 64)
"""For each head, the decrease of an attention logit per event of distance."""
MIN_BUCKET_LENGTH = 32


class PaddedLayout(NamedTuple):
    """Sequences in buckets of similar length, each padded to the longest of its bucket.

    The padding follows a sequence, so causal attention ignores it.
    """

    shapes: list[tuple[int, int]]
    """The (sequences, padded length) of each bucket."""
    event_indices: Tensor
    """The event of each row of the flattened and concatenated buckets."""
    row_indices: Tensor
    """The row of each event."""

    @classmethod
    def from_lengths(cls, lengths: Tensor) -> Self:
        starts, event_count = lengths.cumsum(0) - lengths, int(lengths.sum())
        buckets = lengths.clamp(min=MIN_BUCKET_LENGTH).log2().ceil()
        shapes, indices, masks = [], [], []
        for bucket in buckets.unique():
            bucket_starts, bucket_lengths = starts[buckets == bucket], lengths[buckets == bucket]
            positions = torch.arange(int(bucket_lengths.max()), device=lengths.device)
            shapes.append((len(bucket_starts), len(positions)))
            indices.append((bucket_starts[:, None] + positions).flatten())
            masks.append((positions < bucket_lengths[:, None]).flatten())
        event_indices, rows = torch.cat(indices), torch.cat(masks).nonzero()[:, 0]
        row_indices = torch.empty_like(rows).scatter_(0, event_indices[rows], rows)
        return cls(shapes, event_indices.clamp_(max=event_count - 1), row_indices)


class CausalBlock(nn.Module):
    """One block of `CausalTransformer`."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        attention_dim = len(HEAD_SLOPES) * math.ceil(dim / len(HEAD_SLOPES))
        self.projection = nn.Sequential(LayerNorm(dim), nn.Linear(dim, 3 * attention_dim))
        self.output = nn.Sequential(nn.Linear(attention_dim, dim), ByteDropout(dropout))
        self.feed_forward = nn.Sequential(
            LayerNorm(dim),
            nn.Linear(dim, 2 * dim),
            nn.ReLU(),
            nn.Linear(2 * dim, dim),
            ByteDropout(dropout),
        )

    def forward(
        self, events: Tensor, layout: PaddedLayout, bias: Tensor, output_indices: Tensor
    ) -> Tensor:
        projected = self.projection(events).index_select(0, layout.event_indices)
        buckets, attended = projected.split([math.prod(shape) for shape in layout.shapes]), []
        for bucket, (count, length) in zip(buckets, layout.shapes, strict=True):
            heads = bucket.view(count, length, 3, len(HEAD_SLOPES), -1)
            queries, keys, values = (tensor.transpose(1, 2) for tensor in heads.unbind(2))
            bucket_bias = bias[..., :length, :length].contiguous()
            outputs = scaled_dot_product_attention(queries, keys, values, bucket_bias)
            attended.append(outputs.transpose(1, 2).reshape(count * length, -1))
        selected = torch.cat(attended).index_select(0, layout.row_indices[output_indices])
        events = events.index_select(0, output_indices) + self.output(selected)
        output: Tensor = events + self.feed_forward(events)
        return output


class CausalTransformer(nn.Module):
    """Pre-norm blocks with a recency bias in place of position embeddings, then a LayerNorm.

        [q, k, v] = Linear(LN(x))                                       for each head
        a_t = sum over s <= t of softmax(<q_t, k_s> / sqrt(head dim) - slope (t - s)) v_s
        x <- x + dropout(Linear(a))
        x <- x + dropout(Linear(relu(Linear(LN(x)))))

    Papers: Kang and McAuley, "Self-Attentive Sequential Recommendation", 2018, and for the bias
    Press et al., "Train Short, Test Long", 2022.

    Shapes: `events` (events, dim) has consecutive sequences, whose positive `lengths` have shape
    (sequences,). The result is the rows `output_indices` of x, with shape (outputs, dim).
    """

    def __init__(self, dim: int, block_count: int, dropout: float) -> None:
        super().__init__()
        self.dropout = ByteDropout(dropout)
        self.blocks = nn.ModuleList(CausalBlock(dim, dropout) for _ in range(block_count))
        self.norm = LayerNorm(dim)

    def forward(self, events: Tensor, lengths: Tensor, output_indices: Tensor) -> Tensor:
        positions = torch.arange(int(lengths.max()), device=events.device)
        distances = positions[:, None] - positions
        slopes = events.new_tensor(HEAD_SLOPES).view(1, -1, 1, 1)
        bias = (-slopes * distances).masked_fill_(distances < 0, -math.inf)

        layout, events = PaddedLayout.from_lengths(lengths), self.dropout(events)
        all_indices = torch.arange(len(events), device=events.device)
        for block in self.blocks:
            indices = output_indices if block is self.blocks[-1] else all_indices
            events = block(events, layout, bias, indices)
        outputs: Tensor = self.norm(events)
        return outputs
