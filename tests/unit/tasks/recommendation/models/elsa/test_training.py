"""ELSA's quality beside EASE, and its memory check."""

import pytest

from ctrflow.errors import InputError
from ctrflow.testing.event_pipeline import EventPipeline
from ctrflow.training.device import Hardware
from tests.support.events import generate_grouped_events


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("elsa")
    return EventPipeline(generate_grouped_events(), directory, models=["elsa"], dims=[8])


def test_matches_ease_on_generated_groups_of_items(pipeline):
    elsa, ease = (pipeline.train(model).metrics["ndcg_at_100"] for model in ("elsa", "ease"))
    assert elsa > 0.95 * ease


def test_model_that_exceeds_the_memory_limit_is_rejected(pipeline, monkeypatch):
    monkeypatch.setattr(Hardware, "get_memory_limit", lambda self: 1000)
    (variant,) = pipeline.recipe.expand_variants()
    with pytest.raises(InputError, match="reduce dims, which is 8 for 200 items"):
        variant.spec.fit(pipeline.dataset, variant, Hardware())
