"""The Deep Interest Network: attention over behaviour sequences, with the candidate as query."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctrflow.modules.embedding import EmbeddedSequence
from ctrflow.modules.mlp import DNN

RECENCY_COUNT = 32
"""Entries with this many later ones, or more, share the last recency vector."""
MAX_SCORE = 30.0
"""Bounds the exponentials, so that the softmax needs no maximum of each list."""


class TargetAttention(nn.Module):
    """With the candidate q and the history k_t, of which `n_t` entries follow entry t:

        s_t = w . relu(W_q g q + W_k g k_t + W_p (g q * g k_t) + r[n_t])
        output = sum_t softmax(s)_t k_t

    The paper's input `q - k_t` is a linear function of these. The recency vectors r are not in it.

    Shapes: (batch_size, embedding_dim) and a sequence -> (batch_size, embedding_dim).

    Args:
        embedding_dim: The size of q and of each k_t.
        hidden_size: The width of the hidden layer.
        gain: g, which brings embeddings to the scale that the layer is initialized for.
    """

    def __init__(self, embedding_dim: int, hidden_size: int, gain: float) -> None:
        super().__init__()
        self.gain = gain
        self.query, self.key, self.product = (
            nn.Linear(embedding_dim, hidden_size, bias=False) for _ in range(3)
        )
        self.recency = nn.Parameter(torch.zeros(RECENCY_COUNT, hidden_size))
        self.read_out = nn.Linear(hidden_size, 1, bias=False)

    def forward(self, candidates: Tensor, sequence: EmbeddedSequence) -> Tensor:
        bag, keys, queries = sequence.bag, sequence.vectors, self.gain * candidates
        recency_indices = bag.count_later_entries().clamp(max=RECENCY_COUNT - 1)
        inputs = torch.cat([keys, bag.repeat_examples(queries) * keys], -1)
        weight = self.gain * torch.cat([self.key.weight, self.product.weight], 1)
        hidden = nn.functional.linear(inputs, weight) + bag.repeat_examples(self.query(queries))
        hidden = (hidden + nn.functional.embedding(recency_indices, self.recency)).relu()
        scores = self.read_out(hidden).float().clamp(-MAX_SCORE, MAX_SCORE)
        weights = scores.exp() * bag.weights[..., None]
        return bag.sum_entries(weights * keys) / bag.sum_entries(weights)


class DIN(nn.Module):
    """For each sequence, with its candidate q, its mean m and its TargetAttention output a:

        y = DNN([all fields; then for each sequence: a; g q * a; g q * m])

    Paper: Zhou et al., "Deep Interest Network for Click-Through Rate Prediction", 2018.

    Shapes: (batch_size, field_count, embedding_dim) and the sequences, whose means are the last
    fields -> (batch_size,).

    Args:
        field_count: The number of fields, with the sequences.
        embedding_dim: The size of a field's embedding.
        candidate_indices: For each sequence, the index of the field that is its query.
        attention_size: The hidden width of each TargetAttention.
        gain: g.
        hidden_sizes, layer_norm, dropout: Those of the DNN.
    """

    def __init__(
        self,
        field_count: int,
        embedding_dim: int,
        candidate_indices: Sequence[int],
        attention_size: int,
        gain: float,
        hidden_sizes: Sequence[int],
        layer_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.candidate_indices, self.gain = tuple(candidate_indices), gain
        self.attentions = nn.ModuleList(
            TargetAttention(embedding_dim, attention_size, gain) for _ in candidate_indices
        )
        input_size = (field_count + 3 * len(candidate_indices)) * embedding_dim
        self.dnn = DNN(input_size, hidden_sizes, layer_norm, dropout)

    def forward(self, embeddings: Tensor, sequences: Sequence[EmbeddedSequence]) -> Tensor:
        inputs = [embeddings.flatten(1)]
        for index, attention in enumerate(self.attentions):
            candidates = embeddings[:, self.candidate_indices[index]]
            attended = attention(candidates, sequences[index])
            means, scaled = embeddings[:, index - len(sequences)], self.gain * candidates
            inputs += [attended, scaled * attended, scaled * means]
        logits: Tensor = self.dnn(torch.cat(inputs, 1))
        return logits
