"""Histories as a sparse binary matrix, the input of EASE and ELSA."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ctrflow.arrays import Array
from ctrflow.tasks.recommendation.histories import Histories


class HistoryMatrix(NamedTuple):
    """x, with shape (histories, items). `rows` and `items` are the coordinates of its ones."""

    rows: Array
    items: Tensor
    row_offsets: Tensor

    @classmethod
    def from_histories(cls, histories: Histories, item_count: int, device: torch.device) -> Self:
        rows, items = histories.get_distinct_items(item_count)
        row_offsets = np.searchsorted(rows, np.arange(histories.size))
        return cls(rows, *(torch.as_tensor(array, device=device) for array in (items, row_offsets)))

    def multiply_matrix(self, matrix: Tensor) -> Tensor:
        """Return `x @ matrix`."""
        return embedding_bag(self.items, matrix, self.row_offsets, mode="sum")
