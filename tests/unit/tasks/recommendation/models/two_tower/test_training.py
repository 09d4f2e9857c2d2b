"""The selection of network.skip_minutes, and training in a split by last item."""

import pytest

import ctrflow
from ctrflow.testing.event_pipeline import BROWSING_COLUMNS, EventPipeline
from tests.support.events import BROWSING_LOG


def test_skip_minutes_value_that_empties_every_history_is_ignored(tmp_path):
    events = BROWSING_LOG[:2000]
    five_minute_sessions = events.assign(
        user=events["user"] + "-" + (events["time"] // 300).astype(str)
    )
    settings = {"columns": BROWSING_COLUMNS, "models": ["two-tower"], "train": {"max_epochs": 1}}
    trained = EventPipeline(five_minute_sessions, tmp_path, **settings).train("two-tower")
    assert [curve.skip_minutes for curve in trained.result.diagnostics.staleness] == [0]


def test_saved_model_reproduces_the_lists_of_a_split_by_last_item(tmp_path):
    events = BROWSING_LOG.dropna(subset="item").drop_duplicates(["user", "item"])
    events = events.assign(time=events["time"] // 600 * 600)  # Many equal times.
    settings = {"columns": BROWSING_COLUMNS, "split": {"by": "last"}, "train": {"max_epochs": 1}}
    trained = EventPipeline(events, tmp_path, **settings).train("two-tower", dims=[8])
    histories = events[events.duplicated("user", keep="last")]
    lists = ctrflow.load_model(trained.save()).recommend(histories, 100).groupby("user")
    for query in trained.get_predictions("test").itertuples():
        actual = lists.get_group(query.user)
        assert actual["score"].to_numpy() == pytest.approx(query.scores, abs=1e-4)
        assert not {*actual["item"]} & {*histories.loc[histories["user"] == query.user, "item"]}
