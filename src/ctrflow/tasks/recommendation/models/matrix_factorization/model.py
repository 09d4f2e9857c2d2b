"""Biased matrix factorization (Koren, Bell and Volinsky, 2009)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, pad

from ctrflow.modules.embedding import Embedded, EmbeddingModel, EmbeddingTable, Lookup
from ctrflow.tasks.recommendation.models.factors import Factors


class MatrixFactorization(EmbeddingModel):
    """`rating = offset + b_user + b_item + <p_user, q_item>`.

    One table of shape (user_count + item_count, embedding_dim + 1) holds the vectors and biases.
    The features are the user indices and the item indices, each (batch,).
    """

    def __init__(
        self, user_count: int, item_count: int, embedding_dim: int, mean_rating: float
    ) -> None:
        super().__init__()
        self.user_count = user_count
        self.table = EmbeddingTable(user_count + item_count, embedding_dim)
        self.offset = nn.Parameter(torch.tensor(mean_rating))

    def create_lookup(self, *features: Tensor) -> Lookup:
        users, items = features
        interpolation_weights = self.offset.new_zeros(0, 1, len(users))  # No numeric fields.
        return Lookup(interpolation_weights, torch.stack([users, items + self.user_count], 1))

    def compute_loss(self, embedded: Embedded, targets: Tensor, weights: Tensor | None) -> Tensor:
        """Return half the mean squared error.

        With that factor, `table_l2 = l2 / rows` minimizes `sum of squared errors + l2 |table|^2`.
        """
        user_vectors, item_vectors = embedded.vectors.unbind(1)
        ratings = self.offset + embedded.first_order + (user_vectors * item_vectors).sum(1)
        return mse_loss(ratings, targets) / 2

    def compute_factors(self) -> Factors:
        """Unknown ids get a zero vector and a zero bias."""
        tables = self.table.weight.tensor_split([self.user_count])
        users, items = (pad(table, (0, 0, 0, 1)) for table in tables)
        return Factors(users, items, self.offset.detach().clone())
