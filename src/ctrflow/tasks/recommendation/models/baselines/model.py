"""The popularity and recently-viewed baselines."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.models.base import ModelArtifacts, Ranker


@dataclass
class PopularityRanker(Ranker):
    """Scores an item by its number of training users. Also the fallback of every other ranker."""

    user_counts: Tensor

    @property
    def input_item_count(self) -> int:
        return 0

    def compute_scores(self, histories: Histories) -> Tensor:
        return self.user_counts.repeat(histories.size, 1)


@dataclass
class RecentlyViewedRanker(Ranker):
    """Scores the nth most recent item of a history as 1 / n, and excludes all other items."""

    item_count: int
    uses_event_order: ClassVar[bool] = True
    recommends_only_repeats: ClassVar[bool] = True

    @property
    def input_item_count(self) -> int:
        return self.item_count

    def compute_scores(self, histories: Histories) -> Tensor:
        history_indices, items = histories.flatten_items(self.item_count)
        history_ends = np.bincount(history_indices).cumsum()
        recency_ranks = history_ends[history_indices] - np.arange(len(items))
        scores = np.full((histories.size, self.item_count), -np.inf, np.float32)
        np.maximum.at(scores, (history_indices, items), (1 / recency_ranks).astype(np.float32))
        return torch.from_numpy(scores)


def load_popularity(artifacts: ModelArtifacts) -> PopularityRanker:
    return PopularityRanker(artifacts.popularity)


def load_recently_viewed(artifacts: ModelArtifacts) -> RecentlyViewedRanker:
    return RecentlyViewedRanker(len(artifacts.popularity))
