"""How a saved rating model reads ids."""

import pytest

import ctrflow
from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import RANDOM_EVENTS


def test_user_ids_are_normalized_and_mostly_unknown_ones_cause_a_warning(tmp_path):
    events, users = RANDOM_EVENTS, RANDOM_EVENTS["user"]
    ratings = events.assign(rating=(events.index % 5).astype(str)).replace(
        {"rating": {"0": "#N/A"}}
    )
    settings = {"models": ["mf"], "dims": [2], "network": {"l2": 1}, "train": {"max_epochs": 1}}
    pipeline = EventPipeline(ratings, tmp_path, columns={"rating": "rating"}, **settings)
    assert pipeline.sample_summary.cell_counts == {"placeholder": {"rating": len(events) // 5}}
    predictor = ctrflow.load_model(pipeline.train("mf").save())
    assert predictor.predict(events.assign(user=users.str.upper())).equals(
        predictor.predict(events)
    )
    with pytest.warns(UserWarning, match=r"^field user is unknown in 100.0% of rows[^;]*$"):
        predictor.predict(events.assign(user=users.str[1:]))
