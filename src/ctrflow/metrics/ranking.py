"""Recall and NDCG of ranked lists."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ctrflow.arrays import Array, FloatArray, pack_integers


class TargetRanks(NamedTuple):
    """The position of each target item in its query's ranked list."""

    queries: Array
    """The query index of each target."""
    ranks: FloatArray
    """The 0-based rank of each target, or infinity if it is not in the list."""

    @classmethod
    def from_ranked_lists(cls, ranked_lists: Array, queries: Array, targets: Array) -> Self:
        """Locate `targets` in `ranked_lists`, which has a row per query, padded with negatives.

        The pairs of `queries` and `targets` must be distinct, and sorted by query and then item.
        """
        target_keys = pack_integers(queries, targets)
        list_queries, list_ranks = np.nonzero(ranked_lists >= 0)
        list_keys = pack_integers(list_queries, ranked_lists[list_queries, list_ranks])
        target_indices = np.searchsorted(target_keys, list_keys).clip(max=len(target_keys) - 1)
        is_hit = target_keys[target_indices] == list_keys
        ranks = np.full(len(targets), np.inf)
        ranks[target_indices[is_hit]] = list_ranks[is_hit]
        return cls(queries, ranks)

    def select_targets(self, mask: NDArray[np.bool_]) -> "TargetRanks":
        return TargetRanks(self.queries[mask], self.ranks[mask])

    def compute_metric(self, metric: str) -> FloatArray:
        """Return `recall_at_K` or `ndcg_at_K` for each query that has a target.

        Both are normalised by the best achievable value, as in Liang et al. (2018).
        """
        gains = _compute_gains(metric)
        cutoff = len(gains)
        target_gains = np.append(gains, 0)[self.ranks.clip(max=cutoff).astype(int)]
        target_counts = np.bincount(self.queries)
        has_target = target_counts > 0
        actual_gains = np.bincount(self.queries, target_gains)[has_target]
        ideal_gains = gains.cumsum()[target_counts[has_target].clip(max=cutoff) - 1]
        values: FloatArray = actual_gains / ideal_gains
        return values


def compute_chance_values(metric: str, target_counts: Array, candidate_counts: Array) -> FloatArray:
    """Return each query's expected `metric` when its candidates are ranked uniformly at random."""
    cumulative_gains = _compute_gains(metric).cumsum()
    cutoff = len(cumulative_gains)
    list_gains = cumulative_gains[candidate_counts.clip(max=cutoff) - 1]
    ideal_gains = cumulative_gains[target_counts.clip(max=cutoff) - 1]
    values: FloatArray = target_counts * list_gains / (candidate_counts * ideal_gains)
    return values


def _compute_gains(metric: str) -> FloatArray:
    """Return the gain of a target at each of the first K ranks."""
    name, _, cutoff = metric.partition("_at_")
    ranks = np.arange(int(cutoff))
    return np.ones(len(ranks)) if name == "recall" else 1 / np.log2(ranks + 2)
