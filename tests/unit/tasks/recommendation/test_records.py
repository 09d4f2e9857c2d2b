"""The stored form of the summaries."""

import json

from ctrflow.tasks.recommendation.records import Catalogue
from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import RANDOM_EVENTS


def test_catalogue_stores_is_rating_task_as_rates(tmp_path):
    pipeline = EventPipeline(RANDOM_EVENTS, tmp_path)
    stored = json.loads((pipeline.directory / "encoder" / "manifest.json").read_text())["summary"]
    assert stored["rates"] is False and "is_rating_task" not in stored
    assert Catalogue.model_validate(stored | {"rates": True}).is_rating_task
