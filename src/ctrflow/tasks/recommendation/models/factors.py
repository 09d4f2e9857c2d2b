"""User and item factors: the form in which every built-in rating model is saved."""

from typing import NamedTuple

from torch import Tensor

from ctrflow.tasks.recommendation.models.base import ModelArtifacts


class Factors(NamedTuple):
    """`rating = offset + user bias + item bias + <user vector, item vector>`.

    `users` and `items` have shape (training ids + 1, dim + 1). A row is a vector followed by a
    bias, and the last row stands for all ids that are not in the training split.
    """

    users: Tensor
    items: Tensor
    offset: Tensor

    def predict_ratings(self, users: Tensor, items: Tensor) -> Tensor:
        user_rows = self.users[users.clamp(max=len(self.users) - 1)]
        item_rows = self.items[items.clamp(max=len(self.items) - 1)]
        return self.offset + score_pairs(user_rows, item_rows)


def score_pairs(user_rows: Tensor, item_rows: Tensor) -> Tensor:
    """Return both biases plus the dot product: twice (pairs, dim + 1) to (pairs,)."""
    return user_rows[:, -1] + item_rows[:, -1] + (user_rows[:, :-1] * item_rows[:, :-1]).sum(1)


def load_factors(artifacts: ModelArtifacts) -> Factors:
    return Factors(**artifacts.weights)
