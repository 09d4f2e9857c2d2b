"""The two-tower model of `user_encoder: bag` and `gru`, which represents items by content alone.

Wang, Brovman and Madhvanath, 2021, "Personalized Embedding-based e-Commerce Recommendations at
eBay". Both towers output unit vectors, and `score = <u, v> / temperature`.

Differences from the paper:

- each tower has a linear path in parallel with its MLP;
- the GRU contributes its last output as well as the mean of its outputs;
- negatives are the batch's other targets, with a sampling-bias correction (Yi et al., 2019).
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, embedding_bag, normalize

from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.item_features import TOKEN_COUNTS
from ctrflow.training.examples import Examples

EVENT_TYPE_DIM = 4
MAX_TARGETS_PER_QUERY = 128
"""Applies to training only."""


class Tower(nn.Module):
    """`y = normalize(Linear(x) + MLP(x))`: (batch, input_dim) to (batch, output_dim).

    The MLP's last layer is initialized to zero, so training starts from the linear path.
    """

    def __init__(self, input_dim: int, output_dim: int) -> None:
        super().__init__()
        hidden_dim = 2 * output_dim
        self.direct = nn.Linear(input_dim, output_dim)
        self.deep = nn.Sequential(
            nn.Linear(input_dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, output_dim)
        )
        for parameter in (self.direct.bias, *self.deep[-1].parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return normalize(self.direct(x) + self.deep(x))


class TwoTower(nn.Module):
    """The item tower and the user tower.

    v = Tower([mean title embedding, category embedding, mean aspect embedding])
    z_t = [v_t, event type embedding]           for each event t of a history
    u = Tower([mean z_t, mean h_t, last h_t])   h = GRU(z), only with `use_gru`
    """

    def __init__(
        self,
        embedding_dim: int,
        vocabulary_sizes: Sequence[int],
        event_type_count: int,
        use_gru: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        event_dim = embedding_dim + EVENT_TYPE_DIM
        self.tokens = create_token_tables(vocabulary_sizes, embedding_dim)
        self.item_tower = Tower(len(vocabulary_sizes) * embedding_dim, embedding_dim)
        self.event_types = nn.Parameter(torch.zeros(event_type_count + 1, EVENT_TYPE_DIM))
        self.gru = nn.GRU(event_dim, embedding_dim, batch_first=True) if use_gru else None
        self.user_tower = Tower(event_dim + (2 * embedding_dim if use_gru else 0), embedding_dim)
        # Initially, a user's vector is the normalized mean of their items' vectors.
        nn.init.eye_(self.user_tower.direct.weight)

    def embed_items(self, content: Tensor, indices: Tensor) -> Tensor:
        """Map rows of `ContentEncoder.encode` to (items, embedding_dim). `indices` is unused."""
        means = pool_content(self.tokens, content, self.dropout if self.training else None)
        item_vectors: Tensor = self.item_tower(torch.cat(means, 1))
        return item_vectors

    def embed_users(
        self, item_vectors: Tensor, items: Tensor, event_types: Tensor, mask: Tensor
    ) -> Tensor:
        """Map histories to (histories, embedding_dim). `items` indexes `item_vectors`.

        The last three arguments have shape (histories, events): oldest first, padded at the end.
        """
        inputs = [
            _pool_mean(item_vectors, items, mask),
            _pool_mean(self.event_types, event_types, mask),
        ]
        if self.gru:
            events = torch.cat(
                [embedding(items, item_vectors), embedding(event_types, self.event_types)], 2
            )
            lengths = mask.sum(1, keepdim=True)
            is_last = torch.arange(1, items.shape[1] + 1, device=items.device) == lengths
            # (histories, 2, events): selects the mean output and the last output.
            pooling_weights = torch.stack([mask / lengths.clamp(min=1), is_last], 1)
            inputs.append((pooling_weights @ self.gru(events)[0]).flatten(1))
        user_vectors: Tensor = self.user_tower(torch.cat(inputs, 1))
        return user_vectors

    def embed_histories(self, item_vectors: Tensor, histories: Histories) -> Tensor:
        events = EventTensors(*map(torch.from_numpy, (histories.items, histories.event_types)))
        bounds = torch.from_numpy(histories.get_bounds())
        inputs = events.gather_latest(bounds, int(histories.lengths.max()))
        return self.embed_users(item_vectors, *(x.to(item_vectors.device) for x in inputs))


class EventTensors(NamedTuple):
    items: Tensor
    event_types: Tensor

    def gather_latest(self, bounds: Tensor, max_length: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the items, event types and mask of the last `max_length` events of each range.

        `bounds` has shape (ranges, 2), and each result (ranges, events). Padding repeats the
        first event.
        """
        starts, ends = bounds.unbind(1)
        starts = torch.maximum(starts, ends - max_length)
        width = max(int((ends - starts).max()), 1)
        indices = starts[:, None] + torch.arange(width, device=starts.device)
        mask = indices < ends[:, None]
        indices = torch.where(mask, indices, starts[:, None])
        return self.items[indices].long(), self.event_types[indices].long(), mask


class InBatchSoftmax(nn.Module):
    """The softmax cross-entropy over the distinct targets of a batch (Yi et al., 2019).

        logit[i, j] = <u_i, v_j> / temperature - log(1 - exp(-batch_size * p_j))

    p_j, `target_frequencies[j]`, is the fraction of training examples with item j as a target.
    An example is two ranges of `events`, each (batch, 2): its history and its targets.
    """

    def __init__(
        self,
        model: TwoTower,
        content: Tensor,
        events: EventTensors,
        target_frequencies: Tensor,
        history_length: int,
        temperature: float,
    ) -> None:
        super().__init__()
        self.model, self.content, self.events = model, content, events
        self.target_frequencies = target_frequencies
        self.history_length, self.temperature = history_length, temperature

    def forward(self, examples: Examples) -> Tensor:
        (history_bounds,) = examples.features
        items, event_types, mask = self.events.gather_latest(history_bounds, self.history_length)
        targets, _, _ = self.events.gather_latest(examples.targets, MAX_TARGETS_PER_QUERY)
        candidates, target_columns = targets.unique(return_inverse=True)

        # Embed each distinct item of the batch once.
        distinct_items, indices = torch.cat([candidates, items.flatten()]).unique(
            return_inverse=True
        )
        candidate_indices, history_indices = indices.tensor_split([len(candidates)])
        item_vectors = self.model.embed_items(self.content[distinct_items], distinct_items)
        user_vectors = self.model.embed_users(
            item_vectors, history_indices.view_as(items), event_types, mask
        )

        logits = user_vectors @ embedding(candidate_indices, item_vectors).T / self.temperature
        expected_counts = len(user_vectors) * self.target_frequencies[candidates]
        sampling_probabilities = -torch.expm1(-expected_counts)
        # Padding repeats a target, and so needs no mask.
        labels = torch.zeros_like(logits).scatter_(1, target_columns, 1)
        return cross_entropy(
            logits - sampling_probabilities.log(), labels / labels.sum(1, keepdim=True)
        )


def create_token_tables(vocabulary_sizes: Sequence[int], embedding_dim: int) -> nn.ParameterList:
    return nn.ParameterList(0.1 * torch.randn(size + 1, embedding_dim) for size in vocabulary_sizes)


def pool_content(tables: nn.ParameterList, content: Tensor, dropout: float | None) -> list[Tensor]:
    """Return the mean title, category and aspect embeddings of rows of `ContentEncoder.encode`."""
    means = []
    for table, tokens in zip(tables, content.split([*TOKEN_COUNTS.values()], 1), strict=True):
        mask = tokens > 0
        if dropout is not None:
            mask &= torch.rand(tokens.shape, device=tokens.device) >= dropout
        means.append(_pool_mean(table, tokens, mask))
    return means


def _pool_mean(table: Tensor, indices: Tensor, mask: Tensor) -> Tensor:
    """For each row, the mean of `table[indices]` where `mask` is true; zeros if it never is."""
    counts = mask.sum(1)
    return embedding_bag(indices[mask].long(), table, counts.cumsum(0) - counts, mode="mean")
