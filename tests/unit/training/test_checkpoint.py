import pytest
import torch

from ctrflow.tasks.classification import memory_estimate
from ctrflow.tasks.classification.training import train_variant
from ctrflow.training import datasets
from ctrflow.training.checkpoint import Checkpoint
from tests.support.steps import (
    make_small_variant,
)


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(memory_estimate, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(datasets, "BLOCK_BYTES", 1 << 13)
    monkeypatch.setattr(datasets, "BLOCKS_PER_BUFFER", 8)


class InterruptedTrainingError(Exception):
    pass


def train_with_history(encoded, variant, stop_at=None):
    """Return the weights and the history. With `stop_at`, raise at that validation instead."""
    records = []

    def on_validation(record):
        records.append(record)
        if len(records) == stop_at:
            raise InterruptedTrainingError

    model, trained = train_variant(encoded, variant, on_validation)
    assert records == trained.training.history
    return model.state_dict(), records


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(
    ("interruptions", "step"),
    [([1], "sparse"), ([3, 4, 8], "sparse"), ([9], "sparse"), ([3, 4], "cuda-graph")],
    ids=str,
)
def test_training_resumes_to_the_same_weights(
    encoded, tmp_path, monkeypatch, request, on_disk, interruptions, step
):
    if on_disk:
        request.getfixturevalue("small_buffers")
    settings = {"max_epochs": 3, "checks_per_epoch": 3, "patience": 9, "batch_size": 100}
    variant = make_small_variant("deepfm", checkpoint_seconds=0, step=step, **settings)
    weights, history = train_with_history(encoded, variant)
    monkeypatch.setenv("CTRFLOW_CHECKPOINTS", str(tmp_path / "チェック ポイント"))
    for stop_at in interruptions:
        with pytest.raises(InterruptedTrainingError):
            train_with_history(encoded, variant, stop_at)
    saved = Checkpoint.from_variant(encoded, variant).load()[1]["history"]
    resumed, records = train_with_history(encoded, variant)
    torch.testing.assert_close(resumed, weights, rtol=0, atol=0)
    assert [
        record.model_dump() for record in records[: interruptions[-1]]
    ] == saved  # Equal timings show that no step was repeated.
    assert [record.train_loss for record in records] == [record.train_loss for record in history]


@pytest.mark.parametrize("corruption", ["truncated", "flipped", "empty"])
def test_corrupt_checkpoint_is_ignored(tmp_path, corruption):
    checkpoint = Checkpoint(str(tmp_path))
    checkpoint.save({"weights": torch.ones(100)}, {"steps": 3})
    assert checkpoint.load()[1] == {"steps": 3}
    content = (tmp_path / "trainer").read_bytes()
    corrupted = {"truncated": content[:-9], "flipped": content[:-1] + b"\0", "empty": b""}
    (tmp_path / "trainer").write_bytes(corrupted[corruption])
    assert checkpoint.load() is None
