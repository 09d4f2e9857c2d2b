"""The interfaces that recommenders implement, and top-k retrieval for rankers."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctrflow.arrays import Array
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.records import ModelCard
from ctrflow.tasks.recommendation.schema import NO_ITEM

MAX_SCORES_PER_BATCH = 1 << 23


class ModelArtifacts(NamedTuple):
    """The contents of a saved model, which `RecommenderSpec.load` receives."""

    card: ModelCard
    weights: dict[str, Tensor]
    popularity: Tensor
    """Shape (items,): the number of training users of each catalogue item."""
    vocabulary_sizes: tuple[int, ...] = ()
    """Of the title, category and aspect tokens. Empty without content columns."""


class Rater(Protocol):
    def predict_ratings(self, users: Tensor, items: Tensor) -> Tensor:
        """Return a rating for each pair of indices. All three shapes are (pairs,).

        An id that is not in the training split has the index -1, or one beyond the training ids.
        """


class Ranker(ABC):
    uses_event_order: ClassVar[bool] = False
    recommends_only_repeats: ClassVar[bool] = False
    min_batch_size: ClassVar[int] = 16
    """The number of histories that amortizes the fixed cost of `compute_scores`."""

    @property
    @abstractmethod
    def input_item_count(self) -> int:
        """The ranker can use the events whose item index is below this number."""

    @abstractmethod
    def compute_scores(self, histories: Histories) -> Tensor:
        """Return the scores of the first n items, with shape (histories, n).

        The caller may overwrite the result. An item with an index of n or more, or a score of
        minus infinity, is never recommended.
        """

    def select_top_k(
        self, histories: Histories, k: int, candidate_count: int, seen: Histories | None
    ) -> tuple[Tensor, Tensor]:
        """Return the scores and the indices of the best k items, excluding those in `seen`."""
        scores = self.compute_scores(histories)[:, :candidate_count]
        mask_seen_items(scores, seen)
        return scores.topk(min(k, scores.shape[1]))


class ContentRanker(Ranker):
    """A ranker that embeds items from their content, and so accepts items after training.

    Each `content` argument has rows of `ContentEncoder.encode`.
    """

    @abstractmethod
    def with_candidates(self, indices: Array, content: Tensor) -> "ContentRanker":
        """Return a copy in which the items at `indices`, existing or new, have this content."""

    @abstractmethod
    def with_input_items(self, content: Tensor) -> "ContentRanker":
        """Return a copy with additional items that histories may contain, but lists may not."""

    @abstractmethod
    def with_clusters(self, cluster_count: int) -> Ranker:
        """Return a ranker that draws each list from the nearest `cluster_count` item clusters."""


class RankedLists(NamedTuple):
    items: NDArray[np.int32]
    """Shape (histories, k), padded with NO_ITEM."""
    scores: NDArray[np.float32]
    is_personalized: NDArray[np.bool_]
    """Shape (histories,). False where the history has no event that the ranker can use."""


def mask_seen_items(scores: Tensor, seen: Histories | None) -> None:
    """Set the scores of the items in `seen` to minus infinity, in place."""
    if seen is not None:
        scores[seen.flatten_items(scores.shape[1])] = -math.inf


@torch.no_grad()
def rank_top_items(
    ranker: Ranker,
    fallback: Ranker,
    histories: Histories,
    k: int,
    candidate_count: int,
    seen: Histories | None,
) -> RankedLists:
    """Return the best `k` of the first `candidate_count` items, excluding those in `seen`.

    `fallback` scores the histories that have no event which `ranker` can use.
    """
    history_count, k = histories.size, min(k, candidate_count)
    lists = RankedLists(
        items=np.full((history_count, k), NO_ITEM, np.int32),
        scores=np.zeros((history_count, k), np.float32),
        is_personalized=np.zeros(history_count, bool),
    )

    def fill_rows(scorer: Ranker, rows: Array) -> None:
        if not len(rows):
            return
        seen_rows = None if seen is None else seen.take_rows(rows)
        top_k = scorer.select_top_k(histories.take_rows(rows), k, candidate_count, seen_rows)
        scores, items = (tensor.cpu().numpy() for tensor in top_k)
        lists.items[rows, : items.shape[1]] = np.where(scores > -np.inf, items, NO_ITEM)
        lists.scores[rows, : items.shape[1]] = scores

    batch_size = max(MAX_SCORES_PER_BATCH // candidate_count, ranker.min_batch_size)
    for start in range(0, history_count, batch_size):
        rows = np.arange(start, min(start + batch_size, history_count))
        usable_histories, _ = histories.take_rows(rows).flatten_items(ranker.input_item_count)
        lists.is_personalized[rows[usable_histories]] = True
        fill_rows(ranker, rows[lists.is_personalized[rows]])
        fill_rows(fallback, rows[~lists.is_personalized[rows]])
    return lists
