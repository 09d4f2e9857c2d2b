"""How a saved ranking model reads histories, and which requests it rejects."""

import string

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import ctrflow
from ctrflow.errors import InputError
from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import BROWSING_LOG, RANDOM_EVENTS, SPLIT_BY_TIME, run_recommend


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return EventPipeline(RANDOM_EVENTS, tmp_path_factory.mktemp("predictor"), **SPLIT_BY_TIME)


@pytest.fixture(scope="module")
def model_path(pipeline):
    return pipeline.train("recently-viewed").save()


def test_history_ids_are_normalized_and_anonymous_rows_are_excluded(model_path, tmp_path):
    history = "user,item\nu1,7\nNULL,0003\nU1,0012\nu1,NA\n,0004\nu1,9999\n"
    (tmp_path / "history.csv").write_text(history)
    summary = run_recommend(model_path, tmp_path / "history.csv", tmp_path / "out.csv")
    assert "missing user id: 2; events of unknown items: 1" in summary
    actual = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert actual[["user", "item"]].to_numpy().tolist() == [["u1", "0012"], ["u1", "0007"]]


@pytest.mark.parametrize(
    "times",
    [
        ["01/02/2026 00:00", "02/01/2026 00:00"],
        ["2026-02-01", "2026-01-02"],
        [pd.Timestamp(2026, 2, 1), pd.Timestamp(2026, 1, 2)],
    ],
    ids=["ambiguous without the stored format", "ISO 8601", "timestamps"],
)
def test_history_dates_are_read_in_the_training_format(model_path, times):
    history = pd.DataFrame({"user": "u", "item": ["0001", "0002"], "time": times})
    assert ctrflow.load_model(model_path).recommend(history, 2)["item"].tolist() == ["0001", "0002"]


def test_history_of_mostly_unknown_items_is_rejected(model_path, tmp_path):
    history = RANDOM_EVENTS[:50].assign(item="sku-" + RANDOM_EVENTS["item"])
    history.to_csv(tmp_path / "history.csv", index=False)
    paths = model_path, tmp_path / "history.csv", tmp_path / "out.csv"
    message = r"field item is unknown in 100.0% of rows .* against 0.0% .* such as 'sku-00"
    with pytest.raises(InputError, match=message):
        run_recommend(*paths)
    assert not (tmp_path / "out.csv").exists()
    assert "item has shifted" in run_recommend(*paths, allow_shift=True)
    with pytest.warns(UserWarning, match=message):
        ctrflow.load_model(model_path).recommend(history)


def test_history_users_stay_distinct_if_training_ids_differ_by_case(tmp_path):
    alphabet = list(string.ascii_letters + string.digits)
    random_ids = ["".join(row) for row in np.random.default_rng(0).choice(alphabet, (40, 6))]
    events = RANDOM_EVENTS.assign(
        user=[random_ids[int(user[1:])] for user in RANDOM_EVENTS["user"]]
    )
    trained = EventPipeline(events, tmp_path, **SPLIT_BY_TIME).train("recently-viewed")
    history = pd.DataFrame({"user": ["ab12cd", "AB12CD"], "item": ["0001", "0002"]})
    actual = ctrflow.load_model(trained.save()).recommend(history, 1)
    assert_frame_equal(actual[["user", "item"]], history)


def test_unknown_items_of_filtered_events_are_not_a_shift(tmp_path):
    settings = {"columns": {"event": "type"}, "sample": {"events": ["buy"]}}
    purchases = RANDOM_EVENTS.assign(type="buy")
    trained = EventPipeline(purchases, tmp_path, **settings).train("popularity")
    views = RANDOM_EVENTS[:50].assign(item="unsold-" + RANDOM_EVENTS["item"], type="view")
    pd.concat([views, purchases[:10]]).to_csv(tmp_path / "history.csv", index=False)
    summary = run_recommend(trained.save(), tmp_path / "history.csv", tmp_path / "out.csv")
    assert "shifted" not in summary


def test_unknown_item_is_ignored_and_repeats_can_be_excluded(pipeline):
    predictor = ctrflow.load_model(pipeline.train("ease").save())
    actual = predictor.recommend([7, "unknown item"], 5000, repeats=False)
    assert actual.equals(predictor.recommend(pd.Series(["0007"]), 5000, repeats=False))
    assert set(actual["source"]) == {"model"}
    assert set(actual["item"]) == set(RANDOM_EVENTS["item"]) - {"0007"}


def test_item_with_a_low_rating_is_neither_an_input_nor_recommended(tmp_path):
    settings = {"columns": {"rating": "rating"}, "sample": {"rating_above": 3}}
    trained = EventPipeline(BROWSING_LOG, tmp_path, **settings).train("ease")
    predictor = ctrflow.load_model(trained.save())
    liked_item = predictor.recommend([])["item"][0]
    disliked_item, *expected = predictor.recommend([liked_item], 4)["item"]
    history = [{"item": liked_item, "rating": 5}, {"item": disliked_item, "rating": 1}]
    assert predictor.recommend(history, 3)["item"].tolist() == expected


@pytest.mark.parametrize(
    ("history", "output_name", "options", "message"),
    [
        ("customer,item\n1,2", "new.csv", {}, "the header has no column user"),
        ("user,item\nNA,2\n,3", "new.csv", {}, "the user id is missing in every row"),
        ("user,item\n", "new.csv", {}, "there are no data rows"),
        ("user,item\n1,2", "history.csv", {}, "is an input file"),
        ("user,item\n1,2", "notes.csv", {}, "contains no recommendations"),
        ("user,item\n1,2", "new.csv", {"clusters": 2}, "clusters requires a content-based model"),
        ("user,item\n1,2", "new.csv", {"k": 0}, "k must be at least 1, got 0"),
        ("user,item\n1,2", "new.csv", {"repeats": False}, "recommends only repeats"),
    ],
)
def test_rejected_request_leaves_files_unchanged(
    model_path, tmp_path, history, output_name, options, message
):
    files = {"history.csv": history, "notes.csv": "user,item\nunrelated,data"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        run_recommend(model_path, tmp_path / "history.csv", tmp_path / output_name, **options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
