"""EASE (Steck, 2019, "Embarrassingly Shallow Autoencoders for Sparse Data").

    P = inverse(X'X + l2 I)                       X: (users, items), binary
    B[i, j] = -P[i, j] / P[j, j], B[j, j] = 0     B: (items, items)
    scores = x B                                  x: (histories, items), binary

On a CPU the solver allocates a single (items, items) matrix. The Gram matrix X'X stays in the lower
triangle while LAPACK writes P to the upper, so any number of penalties can be evaluated. B finally
overwrites both.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor

from ctrflow.errors import TrainingError
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.models.base import ModelArtifacts, Ranker
from ctrflow.tasks.recommendation.models.history_matrix import HistoryMatrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK_SIZE = 256
MAX_GRAM_THREADS = 8


@dataclass
class EaseRanker(Ranker):
    weights: Tensor
    """B, with shape (items, items)."""

    @property
    def input_item_count(self) -> int:
        return len(self.weights)

    def compute_scores(self, histories: Histories) -> Tensor:
        x = HistoryMatrix.from_histories(histories, len(self.weights), self.weights.device)
        return x.multiply_matrix(self.weights)


def load_ease(artifacts: ModelArtifacts) -> EaseRanker:
    return EaseRanker(artifacts.weights["weights"])


class EaseSolver:
    def __init__(self, interactions: "csr_array", device: torch.device) -> None:
        """`interactions` is X, in float32."""
        self.gram = self.inverse = _compute_lower_gram(interactions).to(device)
        self.item_counts = self.gram.diagonal().clone()
        self.l2: float | None = None

    def invert_gram(self, l2: float) -> None:
        """Compute the upper triangle of P for this penalty."""
        if l2 == self.l2:
            return
        self.gram.diagonal().copy_(self.item_counts + l2)
        if self.gram.is_cuda:
            self.inverse = self.gram  # Frees the previous inverse.
            factor, error_code = torch.linalg.cholesky_ex(self.gram)
            self.inverse = factor if error_code else torch.cholesky_inverse(factor)
        else:
            error_code = _invert_into_upper_triangle(self.gram)
        if error_code:
            raise TrainingError(
                f"the Gram matrix is singular with network.l2={l2}; increase network.l2"
            )
        self.l2 = l2

    def compute_weight_columns(self, block: slice) -> Tensor:
        """Return `B[:, block]`, reading only the upper triangle of P."""
        diagonal_block = self.inverse[block, block]
        off_diagonal = diagonal_block.triu(1)
        above = self.inverse[: block.start, block]
        below = self.inverse[block, block.stop :].T.contiguous()
        columns = torch.cat([above, off_diagonal + off_diagonal.T, below])
        return columns.div_(-diagonal_block.diagonal())

    def compute_weights(self) -> Tensor:
        """Return B. This overwrites the Gram matrix, so the solver cannot be used again."""
        for block in _iterate_blocks(len(self.gram)):  # No block reads the columns to its left.
            self.gram[:, block] = self.compute_weight_columns(block)
        return self.gram


@dataclass
class SolverRanker(Ranker):
    """Gives the scores of EaseRanker without materializing B. Each call reads all of P."""

    solver: EaseSolver
    min_batch_size: ClassVar[int] = 1 << 11

    @property
    def input_item_count(self) -> int:
        return len(self.solver.item_counts)

    def compute_scores(self, histories: Histories) -> Tensor:
        item_count = self.input_item_count
        scores = self.solver.gram.new_empty(histories.size, item_count)
        x = HistoryMatrix.from_histories(histories, item_count, scores.device)
        for block in _iterate_blocks(item_count):
            scores[:, block] = x.multiply_matrix(self.solver.compute_weight_columns(block))
        return scores


def _iterate_blocks(length: int) -> Iterator[slice]:
    for start in range(0, length, BLOCK_SIZE):
        yield slice(start, min(start + BLOCK_SIZE, length))


def _compute_lower_gram(interactions: "csr_array") -> Tensor:
    from sklearn.utils.extmath import safe_sparse_dot

    item_count, transposed = interactions.shape[1], interactions.T.tocsr()
    gram = np.zeros((item_count, item_count), np.float32)

    def fill_rows(block: slice) -> None:
        gram[block, : block.stop] = safe_sparse_dot(
            transposed[block], interactions[:, : block.stop], dense_output=True
        )

    with ThreadPoolExecutor(min(torch.get_num_threads(), MAX_GRAM_THREADS)) as executor:
        list(executor.map(fill_rows, _iterate_blocks(item_count)))
    return torch.from_numpy(gram)


def _invert_into_upper_triangle(matrix: Tensor) -> int:
    """Invert the symmetric matrix in the lower triangle, and return LAPACK's error code."""
    from scipy.linalg import lapack
    from threadpoolctl import threadpool_limits

    for block in _iterate_blocks(len(matrix)):
        diagonal_block = matrix[block, block]
        diagonal_block.copy_(diagonal_block.tril() + diagonal_block.tril(-1).T)
        matrix[: block.start, block] = matrix[block, : block.start].T.contiguous()
    column_major = matrix.numpy().T  # In this view, the upper triangle is the lower.
    with threadpool_limits(torch.get_num_threads(), "blas"):
        _, error_code = lapack.spotrf(column_major, lower=True, clean=False, overwrite_a=True)
        if not error_code:
            _, error_code = lapack.spotri(column_major, lower=True, overwrite_c=True)
    return int(error_code)
