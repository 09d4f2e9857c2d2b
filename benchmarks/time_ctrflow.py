"""Time ctrflow's steps, including shuffling, batching and amortized weight averaging."""

import sys
from unittest import mock

import numpy as np
import torch

from benchmarks import workload
from benchmarks.criteo_like import FREQUENT_VALUE_COUNTS, ROWS
from ctrflow.modules.linear import Linear
from ctrflow.tasks.classification.config import FitConfig, NetworkConfig, Variant
from ctrflow.tasks.classification.encoding import CategoricalField, Fields, NumericField
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.training.device import select_hardware
from ctrflow.training.embedding_trainer import EmbeddingTrainer, create_embedding_trainer
from ctrflow.training.examples import Examples
from ctrflow.training.trainer import SNAPSHOTS_PER_EPOCH

STEPS_PER_SNAPSHOT = 0.6 * ROWS / workload.BATCH_SIZE / SNAPSHOTS_PER_EPOCH
"""On all of Criteo."""


def create_trainer_arguments(model: str, device: str, table_scale: int = 1, **train: str) -> tuple:
    knots = tuple(np.linspace(-3, 3, 8))
    fields = Fields(
        numeric=[
            NumericField(name=f"I{number}", mean=0, deviation=1, knots=knots)
            for number in range(workload.NUMERIC_FIELDS)
        ],
        categorical=[
            CategoricalField(name=f"C{number}", kept_values=table_scale * size)
            for number, size in enumerate(FREQUENT_VALUE_COUNTS)
        ],
    )
    config = FitConfig(
        batch_size=workload.BATCH_SIZE, max_epochs=10_000, table_l2=1e-5, device=device, **train
    )
    shape = workload.Shape()
    network = NetworkConfig(
        hidden=shape.hidden,
        dropout=0,
        cin=shape.cin,
        cross_layers=shape.cross_layers,
        cross_rank="full",
        experts=shape.experts,
        expert_rank=shape.expert_rank,
        attention_layers=shape.attention_layers,
        attention_heads=shape.heads,
        attention_size=shape.head_size,
    )
    variant = Variant(model=model, embedding_dim=shape.size, network=network, train=config)
    arrays = workload.generate_batches(
        workload.GPU_BATCH_COUNT if device == "cuda" else 100, table_scale
    )
    numbers, codes, labels = (torch.from_numpy(array).to(device) for array in arrays)
    module = AdditiveModel(variant, fields, click_rate=0.256).to(device)
    return module, Examples((numbers, codes), labels), config, select_hardware(config)


def measure_snapshot_ms(
    trainer: EmbeddingTrainer, seconds: float = workload.ROUND_SECONDS
) -> float:
    """The time of weight averaging, per step."""
    device = trainer.hardware.device.type
    snapshot_seconds = workload.measure_seconds(
        lambda: trainer.update_averages(0.5), device, seconds
    )
    return 1000 * snapshot_seconds / STEPS_PER_SNAPSHOT


def count_matmul_flops(trainer: EmbeddingTrainer) -> float:
    """Profile an eighth of a batch, as a full one would raise the peak memory."""
    batch = torch.arange(workload.BATCH_SIZE // 8)
    no_convolutions = mock.patch("ctrflow.modules.linear.HAS_AVX512", False)
    with no_convolutions, torch.profiler.profile(with_flops=True) as profile:
        next(trainer.train_batches(trainer.dataset.examples, batch))
    # Autocast calls each matmul again with its operands cast, so only the innermost count.
    matmuls = {event for event in profile.events() if event.name.endswith("mm") and event.flops}
    return 8 * sum(event.flops for event in matmuls if not matmuls.intersection(event.cpu_children))


def main(model: str, precision: str) -> None:
    trainer = create_embedding_trainer(*create_trainer_arguments(model, "cpu", precision=precision))
    flops, snapshot_ms = count_matmul_flops(trainer), measure_snapshot_ms(trainer)
    size, dtype = 1024, getattr(torch, trainer.hardware.precision)
    layer = Linear(size, size, bias=False, dtype=dtype).requires_grad_(False)
    rows = torch.randn(workload.BATCH_SIZE, size, dtype=dtype)

    def measure_extra() -> dict[str, float]:
        flops_per_second = (
            2 * rows.numel() * size / workload.measure_seconds(lambda: layer(rows), "cpu", 0.15)
        )
        return {"products_ms": 1000 * flops / flops_per_second, "snapshot_ms": snapshot_ms}

    steps = trainer.train_steps()
    workload.serve_measurements(lambda: next(steps), measure_extra)


if __name__ == "__main__":
    main(*sys.argv[1:])
