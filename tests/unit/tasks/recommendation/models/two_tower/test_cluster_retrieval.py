"""Retrieval from clusters of items."""

import torch

from ctrflow.tasks.recommendation.models.two_tower.model import TwoTower
from ctrflow.tasks.recommendation.models.two_tower.ranker import TwoTowerRanker
from ctrflow.tasks.recommendation.models.two_tower.spec import TwoTowerConfig
from tests.support.events import create_histories


def test_each_nearest_cluster_contributes_its_quota(monkeypatch):
    angles = torch.tensor([0.0, 0.02, 0.04, 0.06, 0.08, 0.5, 0.52, 0.54, 1.0, 1.02, 3.0])
    vectors = torch.stack([angles.cos(), angles.sin()], 1)
    monkeypatch.setattr(TwoTowerRanker, "embed_histories", lambda self, _: 10 * vectors[:1])
    model = TwoTower(2, [1, 1, 1], event_type_count=0, use_gru=False, dropout=0)
    ranker = TwoTowerRanker(model, TwoTowerConfig(), vectors, 11, centroids=vectors[[0, 5, 8, 10]])
    histories = create_histories([0])

    def retrieve_items(cluster_count, k, seen=None):
        _, items = ranker.with_clusters(cluster_count).select_top_k(histories, k, 11, seen)
        return items[0].tolist()

    assert retrieve_items(1, k=4) == [0, 1, 2, 3]
    assert retrieve_items(3, k=4) == [0, 1, 5, 8]  # Fractions of 0.77, 0.22 and 0.01, truncated.
    assert retrieve_items(3, k=4, seen=histories) == [1, 2, 5, 8]
    assert retrieve_items(1, k=7) == [0, 1, 2, 3, 4, 5, 6]
