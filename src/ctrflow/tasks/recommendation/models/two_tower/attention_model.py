"""The two-tower model of `user_encoder: attention`, on item ids and content.

    score(history, j) = (<u, v_j> + r_j) / temperature

u and v_j are the outputs of the towers. The repeat score r_j is zero unless item j is in the
history, so a nearest-neighbor search for u, plus the items of the history, finds the best items.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from ctrflow.arrays import Array, pack_integers, unpack_integers
from ctrflow.modules.causal_attention import CausalTransformer
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.models.two_tower.model import create_token_tables, pool_content

BLOCK_COUNT = 2
REPEAT_FEATURE_COUNT, REPEAT_HIDDEN_DIM = 4, 16
EVENTS_PER_BATCH = 1 << 13
"""In inference. It bounds the memory of the user tower."""


class RepeatScorer(nn.Module):
    """Scores each distinct item of a history by its frequency and its recency.

    x = log [events of the item, age of its last event, events, distinct items]
    r = Linear(relu(Linear(x / 2 - 1) + embedding of the type of the item's last event))

    The age of the last event of a history is 1.
    """

    def __init__(self, event_type_count: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(REPEAT_FEATURE_COUNT, REPEAT_HIDDEN_DIM)
        self.event_types = nn.Parameter(torch.zeros(event_type_count + 1, REPEAT_HIDDEN_DIM))
        self.output = nn.Linear(REPEAT_HIDDEN_DIM, 1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, histories: Histories, item_count: int) -> tuple[Array, Array, Tensor]:
        """Return the history index, the item and the score of each pair, sorted by both."""
        rows, events = histories.flatten_events()
        is_item = histories.items[events] < item_count
        rows, events = rows[is_item][::-1], events[is_item][::-1]  # The latest event comes first.
        pairs, first_indices, counts = np.unique(
            pack_integers(rows, histories.items[events]), return_index=True, return_counts=True
        )
        (rows, items), events = unpack_integers(pairs), events[first_indices]
        ages = histories.ends[rows] - events
        columns = [counts, ages, histories.lengths[rows], np.bincount(rows)[rows]]
        features = torch.from_numpy(np.stack(columns, 1)).to(self.event_types).log() / 2 - 1
        event_types = torch.from_numpy(histories.event_types[events]).to(features.device).long()
        hidden = self.hidden(features) + embedding(event_types, self.event_types)
        return rows, items, self.output(hidden.relu())[:, 0]


class AttentionTwoTower(nn.Module):
    """The item tower, the user tower and, if lists may have repeats, the repeat scorer.

    v = normalize(id embedding + mean title embedding + category embedding + mean aspect embedding)
    x_t = sqrt(dim) v_t + event type embedding        for each event t of a history
    u = last output of CausalTransformer(x) / sqrt(dim)

    An item with an index of `id_count` or more has no id embedding. Training drops ids at random,
    so that the content alone also represents an item.
    """

    def __init__(
        self,
        embedding_dim: int,
        vocabulary_sizes: Sequence[int],
        event_type_count: int,
        id_count: int,
        allows_repeats: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.dropout, self.scale = dropout, math.sqrt(embedding_dim)
        self.tokens = create_token_tables(vocabulary_sizes, embedding_dim)
        self.ids = nn.Parameter(torch.zeros(id_count, embedding_dim))
        self.event_types = nn.Parameter(torch.zeros(event_type_count + 1, embedding_dim))
        self.content_bias = nn.Parameter(0.01 * torch.randn(embedding_dim))
        self.transformer = CausalTransformer(embedding_dim, BLOCK_COUNT, dropout)
        self.repeat_scorer = RepeatScorer(event_type_count) if allows_repeats else None

    def embed_items(self, content: Tensor, indices: Tensor) -> Tensor:
        """Map rows of `ContentEncoder.encode` and their catalogue indices to (items, dim)."""
        has_id = indices < len(self.ids)
        if self.training:
            has_id &= torch.rand(len(indices), device=indices.device) >= self.dropout
        id_vectors = embedding(indices * has_id, self.ids) * has_id[:, None]
        means = pool_content(self.tokens, content, self.dropout if self.training else None)
        return normalize(sum(means, id_vectors + self.content_bias))

    def embed_prefixes(
        self,
        item_vectors: Tensor,
        items: Array,
        event_types: Array,
        lengths: Array,
        last_indices: Array,
    ) -> Tensor:
        """Return a user vector for each prefix of a sequence that ends at one of `last_indices`.

        `items`, which indexes `item_vectors`, and `event_types` have the events of consecutive
        sequences of `lengths`.
        """
        item_indices, type_indices, *sequences = (
            torch.from_numpy(array).to(item_vectors.device, torch.long)
            for array in (items, event_types, lengths, last_indices)
        )
        events = embedding(type_indices, self.event_types)
        events = events.add(item_vectors.index_select(0, item_indices), alpha=self.scale)
        outputs: Tensor = self.transformer(events, *sequences)
        return outputs / self.scale

    def embed_histories(self, item_vectors: Tensor, histories: Histories) -> Tensor:
        """Map non-empty histories to (histories, dim), in batches of similar lengths."""
        user_vectors = item_vectors.new_empty(histories.size, item_vectors.shape[1])
        order = np.argsort(-histories.lengths, kind="stable")
        while len(order):
            longest = histories.ends[order[0]] - histories.starts[order[0]]
            rows, order = np.split(order, [max(EVENTS_PER_BATCH // longest, 1)])
            batch = histories.take_rows(rows)
            _, events = batch.flatten_events()
            inputs = batch.items[events], batch.event_types[events], batch.lengths
            last_indices = batch.lengths.cumsum() - 1
            user_vectors[rows] = self.embed_prefixes(item_vectors, *inputs, last_indices)
        return user_vectors
