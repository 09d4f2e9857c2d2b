"""Test AUROC of default variants, trained on the CPU and on the GPU."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.encode import encode
from ctrflow.artifacts.manifest import read_summary
from ctrflow.config.training import estimate_epoch_count
from ctrflow.data.synthetic import generate_click_log, write_criteo
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.dataset import compute_logits, load_examples
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.tasks.classification.training import train_variant
from ctrflow.training.validation_metrics import compute_validation_metrics

GENERATED_ROWS = 200_000


def measure_test_auroc(encoded: Path, model: str, device: str) -> float:
    """The number of epochs is fixed, so that no probe gives two runs different settings."""
    row_count = read_summary(encoded, EncodedSummary).counts["train"].total
    train = {"device": device, "max_epochs": estimate_epoch_count(row_count)}
    variant = Variant(model=model, embedding_dim=16, explain={"rows": 0}, train=train)
    trained, _ = train_variant(encoded, variant)
    test = load_examples(encoded, "test", trained.bias.device)
    logits = compute_logits(trained, test.features)
    return compute_validation_metrics(logits, test.targets, test.weights)[1].item()


def compare_devices(models: list[str], criteo_path: str | None) -> dict[str, tuple[float, float]]:
    """Return each model's (CPU, GPU) AUROC. Without `criteo_path`, the rows are generated."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(4, context, torch.set_num_threads, (1,)) as executor,
    ):
        if not criteo_path:
            criteo_path = f"{directory}/generated.tsv"
            write_criteo(generate_click_log(GENERATED_ROWS)[0], Path(criteo_path))
        encoded = encode(criteo_path, Path(directory, "steps"))
        futures = {
            model: [executor.submit(measure_test_auroc, encoded, model, d) for d in ("cpu", "cuda")]
            for model in models
        }
        return {model: (cpu.result(), gpu.result()) for model, (cpu, gpu) in futures.items()}
