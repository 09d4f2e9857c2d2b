"""Rank items with a trained two-tower model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ctrflow.arrays import Array
from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.models.base import ContentRanker, ModelArtifacts, mask_seen_items
from ctrflow.tasks.recommendation.models.two_tower.attention_model import AttentionTwoTower
from ctrflow.tasks.recommendation.models.two_tower.cluster_retrieval import ClusterRanker
from ctrflow.tasks.recommendation.models.two_tower.cold_items import (
    resolve_cold_fraction,
    select_top_k_with_cold_items,
)
from ctrflow.tasks.recommendation.models.two_tower.model import TwoTower
from ctrflow.tasks.recommendation.models.two_tower.spec import TwoTowerConfig
from ctrflow.tasks.recommendation.records import Catalogue
from ctrflow.tasks.recommendation.schema import TRAIN

TwoTowerModel = AttentionTwoTower | TwoTower
ITEM_BATCH_SIZE = 1 << 14


@dataclass
class TwoTowerRanker(ContentRanker):
    model: TwoTowerModel
    config: TwoTowerConfig
    item_vectors: Tensor
    """The candidates, followed by the searches and other items that only histories contain."""
    candidate_count: int
    first_cold_item: int = 0
    cold_fraction: float = 0
    centroids: Tensor = field(default_factory=lambda: torch.empty(0))
    uses_event_order: ClassVar[bool] = True

    @property
    def input_item_count(self) -> int:
        return len(self.item_vectors)

    @property
    def candidate_vectors(self) -> Tensor:
        return self.item_vectors[: self.candidate_count]

    def compute_scores(self, histories: Histories) -> Tensor:
        return self.score_candidates(self.embed_histories(histories), histories)

    def select_top_k(
        self, histories: Histories, k: int, candidate_count: int, seen: Histories | None
    ) -> tuple[Tensor, Tensor]:
        scores = self.compute_scores(histories)[:, :candidate_count]
        mask_seen_items(scores, seen)
        return select_top_k_with_cold_items(
            scores, histories, k, self.first_cold_item, self.cold_fraction
        )

    def embed_histories(self, histories: Histories) -> Tensor:
        """Return the user vectors divided by the temperature, with shape (histories, dim)."""
        latest = histories.keep_latest(self.config.history)
        return self.model.embed_histories(self.item_vectors, latest) / self.config.temperature

    def score_candidates(self, user_vectors: Tensor, histories: Histories) -> Tensor:
        """`user_vectors` is the result of `embed_histories(histories)`."""
        scores = user_vectors @ self.candidate_vectors.T
        if isinstance(self.model, AttentionTwoTower) and self.model.repeat_scorer:
            latest = histories.keep_latest(self.config.history)
            rows, items, repeat_scores = self.model.repeat_scorer(latest, self.candidate_count)
            scores[rows, items] += repeat_scores / self.config.temperature
        return scores

    def with_candidates(self, indices: Array, content: Tensor) -> Self:
        added_count = max(int(indices.max()) + 1 - self.candidate_count, 0)
        item_vectors = pad(self.candidate_vectors, (0, 0, 0, added_count))
        item_vectors[indices] = compute_item_vectors(self.model, content, indices)
        return replace(self, item_vectors=item_vectors, candidate_count=len(item_vectors))

    def with_input_items(self, content: Tensor) -> Self:
        indices = self.input_item_count + np.arange(len(content))
        added_vectors = compute_item_vectors(self.model, content, indices)
        return replace(self, item_vectors=torch.cat([self.item_vectors, added_vectors]))

    def with_clusters(self, cluster_count: int) -> ClusterRanker:
        return ClusterRanker(self, cluster_count)

    def export_weights(self) -> dict[str, Tensor]:
        """Return the tensors that `load_two_tower` reads."""
        state = self.model.state_dict()
        weights = {f"model.{name}": tensor.clone() for name, tensor in state.items()}
        return weights | {"vectors": self.candidate_vectors.clone(), "centroids": self.centroids}


@torch.no_grad()
def compute_item_vectors(model: TwoTowerModel, content: Tensor, indices: Array) -> Tensor:
    """`indices` has the catalogue index of each row of `content`."""
    index_batches = torch.as_tensor(indices, device=content.device).split(ITEM_BATCH_SIZE)
    batches = zip(content.split(ITEM_BATCH_SIZE), index_batches, strict=True)
    return torch.cat([model.embed_items(*batch) for batch in batches])


def build_two_tower(
    variant: Variant, vocabulary_sizes: Sequence[int], catalogue: Catalogue
) -> TwoTowerModel:
    network = variant.network
    sizes = variant.embedding_dim or 0, vocabulary_sizes, len(catalogue.event_types)
    if network.user_encoder == "attention":
        id_count = catalogue.candidates[TRAIN]
        return AttentionTwoTower(*sizes, id_count, catalogue.allows_repeats, network.dropout)
    return TwoTower(*sizes, use_gru=network.user_encoder == "gru", dropout=network.dropout)


def load_two_tower(artifacts: ModelArtifacts) -> TwoTowerRanker:
    card, weights = artifacts.card, artifacts.weights
    with torch.random.fork_rng(devices=[]):  # Initialization must not advance the caller's RNG.
        model = build_two_tower(card.variant, artifacts.vocabulary_sizes, card)
    model.load_state_dict({name: weights[f"model.{name}"] for name in model.state_dict()})
    return TwoTowerRanker(
        model.eval(),
        card.variant.network,
        item_vectors=weights["vectors"],
        candidate_count=len(artifacts.popularity),
        first_cold_item=card.candidates[TRAIN],
        cold_fraction=resolve_cold_fraction(card.variant.network, card),
        centroids=weights["centroids"],
    )
