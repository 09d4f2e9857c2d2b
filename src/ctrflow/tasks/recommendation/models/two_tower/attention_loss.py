"""The loss of the attention two-tower model, for all the queries in a window of a user's events."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ctrflow.arrays import Array, pack_integers
from ctrflow.tasks.recommendation.histories import Histories, Queries
from ctrflow.tasks.recommendation.models.two_tower.attention_model import AttentionTwoTower
from ctrflow.training.examples import Examples

MIN_NEGATIVE_COUNT, SCORES_PER_BATCH = 512, 1 << 19
"""A batch with few queries samples more negatives, until it has this many scores."""
MASKED_LOGIT = -1e4
"""Finite, so that a query with no negative has a gradient of zero rather than NaN."""


def group_queries(queries: Queries, window_length: int) -> Array:
    """Return the range of `queries` of each window, with shape (windows, 2).

    Each user's events are cut into windows of `window_length`, starting from the latest. A query
    belongs to the window that has the last event of its history.
    """
    users, ends = queries.users, queries.histories.ends
    last_queries = np.searchsorted(users, users, side="right") - 1
    windows = pack_integers(users, (ends[last_queries] - ends) // window_length)
    boundaries = np.flatnonzero(np.diff(windows, prepend=-1, append=-1))
    return np.stack([boundaries[:-1], boundaries[1:]], 1)


class LogSumExp(torch.autograd.Function):
    """`logits.logsumexp(1)` through the fused softmax kernel, which is faster on a CPU."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        probabilities = logits.softmax(1)
        context.save_for_backward(probabilities)
        return logits.amax(1) - probabilities.amax(1).log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient[:, None].mul(*context.saved_tensors)


class SampledSoftmax(nn.Module):
    """The softmax cross-entropy of each target against sampled negatives, averaged by query.

        loss(q, t) = log(1 + sum over negatives j of exp(score(q, j) - score(q, t)) / p_j)

    Each training item is a negative of the batch with probability p_j, which is proportional to
    the square root of `target_frequencies[j]`. For an item with a repeat score in the batch, p_j
    is 1. A query's negatives exclude its targets and, without a repeat scorer, its seen items.

    An example is a row of `group_queries`. The user tower runs once for all its queries.
    """

    def __init__(
        self,
        model: AttentionTwoTower,
        content: Tensor,
        queries: Queries,
        target_frequencies: Array,
        history_length: int,
        temperature: float,
    ) -> None:
        super().__init__()
        self.model, self.content, self.queries = model, content, queries
        self.history_length, self.temperature = history_length, temperature
        self.item_count = len(target_frequencies)
        weights = np.sqrt(target_frequencies[: len(model.ids)])
        self.sampling_weights = weights / weights.sum()

    def forward(self, examples: Examples) -> Tensor:
        first_queries, query_ends = examples.targets.cpu().numpy().T
        query_ranges = self.queries.histories._replace(starts=first_queries, ends=query_ends)
        query_windows, query_indices = query_ranges.flatten_events()
        queries = self.queries.take_rows(query_indices)
        windows = self.queries.histories.take_rows(query_ends - 1).keep_latest(self.history_length)
        _, events = windows.flatten_events()
        offsets = windows.lengths.cumsum() - windows.ends
        last_indices = queries.histories.ends - 1 + offsets[query_windows]
        target_rows, targets = queries.targets.get_distinct_items(self.item_count)

        repeats = None
        if self.model.repeat_scorer:
            latest = queries.histories.keep_latest(self.history_length)
            repeats = self.model.repeat_scorer(latest, self.item_count)
        negatives, probabilities = self._sample_negatives(
            len(query_indices), repeats[1] if repeats else targets[:0]
        )

        # Embed each distinct item of the batch once.
        item_groups = [negatives, targets, windows.items[events]]
        distinct_items, indices = np.unique(np.concatenate(item_groups), return_inverse=True)
        negative_indices, target_indices, event_indices = np.split(
            indices, [len(negatives), len(negatives) + len(targets)]
        )
        items = self._move_array(distinct_items)
        item_vectors = self.model.embed_items(self.content[items], items)
        user_vectors = self.model.embed_prefixes(
            item_vectors, event_indices, windows.event_types[events], windows.lengths, last_indices
        )
        user_vectors = user_vectors / self.temperature

        corrections = -self._move_array(probabilities).log().float()
        negative_vectors = item_vectors.index_select(0, self._move_array(negative_indices))
        logits = torch.addmm(corrections, user_vectors, negative_vectors.T)
        rows = self._move_array(target_rows)
        target_vectors = item_vectors.index_select(0, self._move_array(target_indices))
        target_logits = (user_vectors.index_select(0, rows) * target_vectors).sum(1)
        columns = np.full(self.item_count, -1)
        columns[negatives] = np.arange(len(negatives))
        if repeats:
            repeat_rows, repeat_items, repeat_scores = repeats
            repeat_logits = torch.zeros_like(logits)
            repeat_logits[repeat_rows, columns[repeat_items]] = repeat_scores / self.temperature
            logits = logits + repeat_logits
            is_sampled = np.flatnonzero(columns[targets] >= 0)
            target_logits[self._move_array(is_sampled)] += repeat_logits[
                target_rows[is_sampled], columns[targets[is_sampled]]
            ]
        else:
            self._mask_items(logits, queries.histories, columns)
        self._mask_items(logits, queries.targets, columns)

        losses = softplus(LogSumExp.apply(logits).index_select(0, rows) - target_logits)
        return (losses / rows.bincount()[rows]).sum() / len(logits)

    def _sample_negatives(self, query_count: int, required_items: Array) -> tuple[Array, Array]:
        """Return the sampled items and their probabilities. Every validation draws the same."""
        expected_count = max(SCORES_PER_BATCH / query_count, MIN_NEGATIVE_COUNT)
        probabilities, draws = np.zeros(self.item_count), np.zeros(self.item_count)
        id_count = len(self.sampling_weights)
        probabilities[:id_count] = (expected_count * self.sampling_weights).clip(max=1)
        probabilities[required_items] = 1
        generator = None if self.model.training else torch.Generator().manual_seed(0)
        draws[:id_count] = torch.rand(id_count, generator=generator).numpy()
        items = np.flatnonzero(draws < probabilities)
        return items, probabilities[items]

    @torch.no_grad()
    def _mask_items(self, logits: Tensor, histories: Histories, columns: Array) -> None:
        """A masked logit has a softmax weight of zero, so autograd need not record the write."""
        rows, items = histories.flatten_items(self.item_count)
        item_columns = columns[items]
        is_sampled = np.flatnonzero(item_columns >= 0)
        logits[rows[is_sampled], item_columns[is_sampled]] = MASKED_LOGIT

    def _move_array(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.content.device)
