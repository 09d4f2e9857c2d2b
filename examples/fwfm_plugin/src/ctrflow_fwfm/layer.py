"""The second-order term of a field-weighted factorization machine."""

import torch
from torch import Tensor, nn

from ctrflow_fwfm import FwFMConfig


class FwFM(nn.Module):
    """A factorization machine with a learned weight for each pair of fields.

        y = sum_{i<j} R[i,j] <e_i, e_j>

    Paper: Pan et al., "Field-weighted Factorization Machines", 2018. The paper's R is always full.

    Shapes: (batch_size, field_count, embedding_dim) -> (batch_size,).

    Args:
        field_count: The number of fields.
        rank: If given, `R = 1 + U U'`, where U has this many columns. Otherwise `R = 1 + U`.
    """

    def __init__(self, field_count: int, rank: int | None = None) -> None:
        super().__init__()
        self.is_low_rank = rank is not None
        self.weight = nn.Parameter(0.1 * torch.randn(field_count, rank or field_count))

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings @ embeddings.mT * self.compute_pair_weights()).sum((1, 2))

    def compute_pair_weights(self) -> Tensor:
        """Return the strictly upper triangle of R."""
        offsets = self.weight @ self.weight.T if self.is_low_rank else self.weight
        return (1 + offsets).triu(1)

    def compute_interactions(self, embeddings: Tensor) -> Tensor:
        """Optional: a (field_count, field_count) matrix, which the report draws as a heat map."""
        weights = self.compute_pair_weights().abs()
        return weights + weights.T


def build_fwfm(config: FwFMConfig, field_sizes: list[int]) -> FwFM:
    return FwFM(len(field_sizes), None if config.rank == "full" else config.rank)
