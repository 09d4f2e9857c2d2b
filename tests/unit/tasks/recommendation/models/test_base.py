"""Top-k retrieval."""

import torch

from ctrflow.tasks.recommendation.models.base import rank_top_items
from ctrflow.tasks.recommendation.models.baselines.model import (
    PopularityRanker,
    RecentlyViewedRanker,
)
from ctrflow.tasks.recommendation.models.ease.model import EaseRanker
from tests.support.events import create_histories

FALLBACK = PopularityRanker(torch.tensor([9.0, 8, 7, 6]))


def test_lists_exclude_seen_items_and_fall_back_to_popularity():
    ranker = EaseRanker(-torch.tensor([[0.0, 1, 2], [3, 0, 4], [6, 5, 0]]))
    histories = create_histories([2], [], [3], [0, 1])
    lists = rank_top_items(ranker, FALLBACK, histories, k=3, candidate_count=4, seen=histories)
    assert lists.items.tolist() == [[1, 0, -1], [0, 1, 2], [0, 1, 2], [2, -1, -1]]
    assert lists.is_personalized.tolist() == [True, False, False, True]


def test_recently_viewed_lists_distinct_known_items_newest_first():
    ranker, histories = RecentlyViewedRanker(4), create_histories([1, 3, 7, 1, 2])
    lists = rank_top_items(ranker, FALLBACK, histories, k=4, candidate_count=4, seen=None)
    assert lists.items.tolist() == [[2, 1, 3, -1]]
