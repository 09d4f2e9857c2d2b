"""The train step's checkpoints."""

import pytest

from ctrflow.testing.event_pipeline import (
    BROWSING_COLUMNS,
    REVIEW_COLUMNS,
    EventPipeline,
    generate_browsing_log,
)
from ctrflow.training.checkpoint import Checkpoint

MAX_CRASH_COUNT = 20


class SimulatedCrashError(Exception):
    pass


@pytest.mark.parametrize("model_name", ["two-tower", "naecf", "mf"])
def test_training_that_crashes_after_every_checkpoint_gives_the_same_predictions(
    tmp_path, monkeypatch, model_name
):
    pipeline = EventPipeline(
        generate_browsing_log(16_000)[:2000],
        tmp_path,
        models=[model_name],
        columns=BROWSING_COLUMNS if model_name == "two-tower" else REVIEW_COLUMNS,
        preprocess={"document_words": 10, "word_size": 4},
        dims=[4],
        network={"filters": 4, "reconstruction": [0.01], "l2": 3, "history": 4},
        train={"max_epochs": 2, "batch_size": 512, "checkpoint_seconds": 0},
    )
    expected = pipeline.train(model_name).predictions
    save_checkpoint = Checkpoint.save

    def save_and_crash(*arguments):
        save_checkpoint(*arguments)
        raise SimulatedCrashError

    monkeypatch.setenv("CTRFLOW_CHECKPOINTS", str(tmp_path / "checkpoints"))
    monkeypatch.setattr(Checkpoint, "save", save_and_crash)
    crash_count = 0
    while crash_count < MAX_CRASH_COUNT:
        try:
            actual = pipeline.train(model_name).predictions
            break
        except SimulatedCrashError:
            crash_count += 1
    assert 1 < crash_count < MAX_CRASH_COUNT
    assert actual.to_json(double_precision=15) == expected.to_json(double_precision=15)
