"""The memory check and the non-negative form of EASE."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.models.ease.training import require_ease_memory
from ctrflow.testing.event_pipeline import EventPipeline
from ctrflow.training.device import Hardware
from tests.support.events import RANDOM_EVENTS


def test_catalogue_that_exceeds_memory_is_rejected_with_a_max_items_that_fits(monkeypatch):
    monkeypatch.setattr(Hardware, "get_memory_limit", lambda self: 16e9)
    with pytest.raises(InputError, match=r"50.0 GB .*elsa.*max_items=47000 .* 100,000 items"):
        require_ease_memory(100_000, Hardware())
    require_ease_memory(47_000, Hardware())


def test_non_negative_ease_saves_the_clamped_weights_of_ease(tmp_path):
    pipeline = EventPipeline(RANDOM_EVENTS, tmp_path, network={"l2": 1})
    weights, clamped_weights = (
        load_file(pipeline.train(name).weights_path)["weights"]
        for name in ("ease", "ease-non-negative")
    )
    assert weights.min() < 0
    assert np.array_equal(clamped_weights, weights.clip(min=0))
