import pytest

from ctrflow.environment import CHECKPOINT_SECONDS, CHECKPOINTS
from ctrflow.steps.train import run_training
from ctrflow.training.checkpoint import Checkpoint
from tests.support.steps import make_small_variant


@pytest.mark.parametrize(("seconds", "expected_save_count"), [("0.0", 3), ("3600.0", 0)])
def test_checkpoint_interval_comes_from_the_environment(
    encoded, tmp_path, monkeypatch, seconds, expected_save_count
):
    saved_checkpoints = []
    monkeypatch.setattr(Checkpoint, "save", lambda self, *_: saved_checkpoints.append(self))
    monkeypatch.setenv(CHECKPOINTS, str(tmp_path / "checkpoints"))
    monkeypatch.setenv(CHECKPOINT_SECONDS, seconds)
    variant_json = make_small_variant("fm", max_epochs=1, checks_per_epoch=3).model_dump_json()
    run_training("classify", variant_json, encoded, tmp_path / "weights", tmp_path / "scores")
    assert len(saved_checkpoints) == expected_save_count
