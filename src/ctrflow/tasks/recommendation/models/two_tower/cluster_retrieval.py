"""Diversify a list by retrieving from several k-means clusters of item vectors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctrflow.arrays import Array
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.models.base import Ranker, mask_seen_items

if TYPE_CHECKING:
    from ctrflow.tasks.recommendation.models.two_tower.ranker import TwoTowerRanker

ITEMS_PER_CLUSTER, MAX_CLUSTERS = 32, 1024
ASSIGNMENT_BATCH_SIZE = 1 << 13


def fit_centroids(item_vectors: Tensor, seed: int) -> Tensor:
    """Return unit-length k-means centroids, with shape (clusters, dim)."""
    from sklearn.cluster import MiniBatchKMeans

    cluster_count = min(math.ceil(len(item_vectors) / ITEMS_PER_CLUSTER), MAX_CLUSTERS)
    kmeans = MiniBatchKMeans(cluster_count, random_state=seed, compute_labels=False)
    kmeans.fit(item_vectors.cpu().numpy())
    return normalize(torch.tensor(kmeans.cluster_centers_, device=item_vectors.device))


@dataclass
class ClusterRanker(Ranker):
    """Retrieves from the `cluster_count` clusters nearest to the user (Wang et al., 2021).

    Each contributes its best `ceil(k * softmax(centroid score))` items. The list is then truncated
    or extended to k by score, keeping the best item of each cluster.
    """

    ranker: "TwoTowerRanker"
    cluster_count: int
    uses_event_order: ClassVar[bool] = True

    @property
    def input_item_count(self) -> int:
        return self.ranker.input_item_count

    def compute_scores(self, histories: Histories) -> Tensor:
        return self.ranker.compute_scores(histories)

    def select_top_k(
        self, histories: Histories, k: int, candidate_count: int, seen: Histories | None
    ) -> tuple[Tensor, Tensor]:
        user_vectors = self.ranker.embed_histories(histories)
        scores = self.ranker.score_candidates(user_vectors, histories)
        # Exceeds the range of the scores, so an item with a bonus outranks every item without.
        bonus = 2 * scores.abs().max().item() + 1
        mask_seen_items(scores, seen)
        scores = scores.cpu()

        centroids, items_by_cluster = self._non_empty_clusters
        nearest = (user_vectors @ centroids.T).topk(min(self.cluster_count, len(centroids)))
        quotas = (k * nearest.values.softmax(1)).ceil().clamp(min=1).int()

        priorities = scores.double().numpy()
        rows = zip(priorities, nearest.indices.tolist(), quotas.tolist(), strict=True)
        for user_priorities, user_clusters, user_quotas in rows:
            for cluster, quota in zip(user_clusters, user_quotas, strict=True):
                cluster_items = items_by_cluster[cluster]
                selected = cluster_items[np.argsort(-user_priorities[cluster_items])[:quota]]
                user_priorities[selected] += bonus
                user_priorities[selected[0]] += bonus

        items = torch.from_numpy(priorities).topk(k).indices
        top_scores, order = scores.gather(1, items).sort(descending=True)
        return top_scores, items.gather(1, order)

    @cached_property
    def _non_empty_clusters(self) -> tuple[Tensor, list[Array]]:
        """The centroids that are nearest to at least one item, and the items of each."""
        centroids = self.ranker.centroids
        batches = self.ranker.candidate_vectors.split(ASSIGNMENT_BATCH_SIZE)
        labels = torch.cat([(batch @ centroids.T).argmax(1) for batch in batches]).cpu().numpy()
        clusters, sizes = np.unique(labels, return_counts=True)
        items_by_cluster = np.split(labels.argsort(kind="stable"), sizes.cumsum()[:-1])
        return centroids[clusters.tolist()], items_by_cluster
