"""ELSA (Vančura et al., 2022, "Scalable Linear Shallow Autoencoder for Collaborative Filtering").

A = W with rows of unit length                W: (items, dim)
scores = x A A' - x                           x: (histories, items), binary
loss = mean over histories of |scores / |scores| - x / |x||^2
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.models.base import ModelArtifacts, Ranker
from ctrflow.tasks.recommendation.models.history_matrix import HistoryMatrix
from ctrflow.training.examples import Examples

MIN_SQUARED_NORM = 1e-6


@dataclass
class ElsaRanker(Ranker):
    item_vectors: Tensor
    """A, with shape (items, dim)."""

    @property
    def input_item_count(self) -> int:
        return len(self.item_vectors)

    def compute_scores(self, histories: Histories) -> Tensor:
        x = HistoryMatrix.from_histories(histories, self.input_item_count, self.item_vectors.device)
        scores = x.multiply_matrix(self.item_vectors) @ self.item_vectors.T
        scores[x.rows, x.items] -= 1
        return scores


def load_elsa(artifacts: ModelArtifacts) -> ElsaRanker:
    return ElsaRanker(artifacts.weights["item_vectors"])


class Elsa(nn.Module):
    """Computes the loss without the (histories, items) scores. With z = x A and n = |x|^2:

        <scores, x> = |z|^2 - n        |scores|^2 = z A'A z' - 2 |z|^2 + n

    The target of an example is the start and the end of one history in `events`.
    """

    def __init__(self, item_count: int, embedding_dim: int, events: Histories) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(item_count, embedding_dim)))
        self.events = events

    def forward(self, examples: Examples) -> Tensor:
        starts, ends = examples.targets.cpu().numpy().T
        return self.compute_loss(self.events._replace(starts=starts, ends=ends))

    def compute_loss(self, histories: Histories) -> Tensor:
        item_vectors = normalize(self.weight)
        x = HistoryMatrix.from_histories(histories, len(item_vectors), item_vectors.device)
        z = x.multiply_matrix(item_vectors)
        item_counts = torch.from_numpy(np.bincount(x.rows, minlength=histories.size)).to(z)
        z_norms = z.square().sum(1)
        gram = item_vectors.T @ item_vectors
        score_norms = (z @ gram * z).sum(1) - 2 * z_norms + item_counts
        norm_products = (score_norms * item_counts).clamp(min=MIN_SQUARED_NORM)
        cosines = (z_norms - item_counts) * norm_products.rsqrt()
        return 2 - 2 * cosines.mean()

    def build_ranker(self) -> ElsaRanker:
        return ElsaRanker(normalize(self.weight.detach()))
