"""Test AUROC with row-sparse updates, against torch's Adam over the whole table.

Usage: python -m benchmarks.sparse_updates CRITEO_FILE
"""

import statistics
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor

from benchmarks.encode import encode
from benchmarks.gpu_accuracy import measure_test_auroc
from ctrflow.training.sparse_adam import SparseAdam

SPLIT_SEEDS = (42, 43, 44)


class DenseAdam:
    """Replaces SparseAdam in the trainer, and updates every row at every step."""

    def __init__(self, weight: Tensor, l2: float, weight_decay: float, rate_scale: float) -> None:
        self.table, self.weight, self.rate_scale = weight, weight.clone(), rate_scale
        self.adam = torch.optim.Adam([self.weight], weight_decay=l2, fused=True)

    def read_rows(self, rows: Tensor) -> tuple[Tensor, None]:
        return self.weight[rows], None

    def advance_clock(self, learning_rate: float) -> None:
        self.adam.param_groups[0]["lr"] = self.rate_scale * learning_rate

    def update_rows(
        self, rows: Tensor, weight: Tensor, moment: None, gradient: Tensor, learning_rate: float
    ) -> None:
        self.weight.grad = torch.zeros_like(self.weight).index_copy_(0, rows, gradient)
        self.adam.step()

    def flush_weights(self, fraction: float) -> None:
        self.table.lerp_(self.weight, fraction)


def encode_splits(path: str, directory: Path) -> list[Path]:
    return [encode(path, directory / str(seed), seed) for seed in SPLIT_SEEDS]


def compare_optimizers(splits: list[Path], model: str) -> tuple[float, float]:
    """Mean test AUROC with each optimizer, from the same weights and batches."""

    def measure_auroc(encoded: Path, optimizer: type) -> float:
        with mock.patch("ctrflow.training.embedding_trainer.SparseAdam", optimizer):
            return measure_test_auroc(encoded, model, "cpu")

    sparse, dense = (
        statistics.mean(measure_auroc(encoded, optimizer) for encoded in splits)
        for optimizer in (SparseAdam, DenseAdam)
    )
    return sparse, dense


def main(path: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        splits = encode_splits(path, Path(directory))
        print(f"Mean test AUROC of {len(splits)} splits")
        for model in ("fm", "deepfm"):
            sparse, dense = compare_optimizers(splits, model)
            print(
                f"  {model:8} sparse {sparse:.4f}  dense {dense:.4f}  "
                f"difference {sparse - dense:+.4f}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
