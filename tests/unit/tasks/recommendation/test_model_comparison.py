"""`ctrflow evaluate` and the gate for recommenders, on generated events."""

import numpy as np
import pandas as pd
import pytest

import ctrflow
from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.fitted_events import FITTED_EVENTS_FILE
from ctrflow.testing.event_pipeline import BROWSING_COLUMNS, EventPipeline
from tests.support.comparisons import compare_directories, remove_record, run_gate, save_model_data
from tests.support.events import (
    BROWSING_LOG,
    DURATION_SECONDS,
    SPLIT_BY_TIME,
    generate_grouped_events,
    read_splits,
)
from tests.support.paths import REPOSITORY

EVENTS = generate_grouped_events()
STORED_MODELS = REPOSITORY / "tests/stored/format-1-others"
RATING_SETTINGS = {"columns": {"rating": "rating"}, "models": ["mf"], "dims": [2]}


def save_variant(variant):
    return save_model_data(variant.package, variant.weights_path.parent)


def train_and_save(pipeline, *names):
    return {name: save_variant(pipeline.train(name)) for name in names}


@pytest.fixture(scope="module")
def by_time(tmp_path_factory):
    pipeline = EventPipeline(EVENTS, tmp_path_factory.mktemp("time"), **SPLIT_BY_TIME)
    return pipeline, train_and_save(pipeline, "ease", "popularity")


@pytest.fixture(scope="module")
def by_user(tmp_path_factory):
    pipeline = EventPipeline(EVENTS, tmp_path_factory.mktemp("user"), columns={"time": "time"})
    return pipeline, train_and_save(pipeline, "ease", "popularity")


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    events = EVENTS.drop_duplicates(["user", "item"])
    pipeline = EventPipeline(events, tmp_path_factory.mktemp("ratings"), **RATING_SETTINGS)
    return events, pipeline, pipeline.train("mf", network={"l2": 0.1}, train={"max_epochs": 60})


@pytest.mark.parametrize("model", ["two-tower", "ease", "recently-viewed"])
def test_training_file_gives_the_runs_test_metrics(model, tmp_path):
    settings = {"columns": BROWSING_COLUMNS, "split": {"by": "time"}, "dims": [4]}
    variant = EventPipeline(BROWSING_LOG, tmp_path, **settings).train(
        model, network={"skip_minutes": [0]}, train={"max_epochs": 1}
    )
    _, results = compare_directories(BROWSING_LOG, model=save_variant(variant))
    for name in ("recall_at_20", "recall_at_20_low", "ndcg_at_100", "repeat_recall_at_20"):
        assert results.loc["model", name] == pytest.approx(variant.metrics[name], abs=1e-3)


def test_fitted_events_are_recognized_in_another_export(by_time):
    pipeline, models = by_time
    dates = pd.to_datetime(EVENTS["time"], unit="s")
    exports = [
        EVENTS.assign(user=EVENTS["user"].map("{:05}".format), time=dates.astype(str))[::-1],
        EVENTS.assign(time=1000 * EVENTS["time"]),
    ]
    for events in exports:
        comparison, _ = compare_directories(events, **models)
        times = comparison.measurements["ease"].predictions["time"].to_pylist()
        assert sorted(times) == sorted(EVENTS["time"][read_splits(pipeline) == 2])
        assert "2,400 of 3,000 events were used to fit ease, popularity" in comparison.notes[0]


def test_differences_are_paired_by_user(by_time):
    comparison, results = compare_directories(EVENTS, **dict(reversed(by_time[1].items())))
    assert results["verdict"].to_dict() == {"ease": "leader", "popularity": "worse"}
    recalls = {}
    for name, measurement in comparison.measurements.items():
        rows = measurement.predictions.to_pandas()
        hits = [np.isin(row.targets, row.items[:20]).mean() for row in rows.itertuples()]
        recalls[name] = pd.Series(hits).groupby(rows["user"]).mean()
    differences, row = recalls["popularity"] - recalls["ease"], results.loc["popularity"]
    assert row["recall_at_20_gap"] == pytest.approx(differences.mean())
    margin = row["recall_at_20_gap_high"] - row["recall_at_20_gap"]
    assert margin == pytest.approx(1.97 * differences.sem(), rel=0.02)


def test_new_users_hold_out_a_fifth_and_get_what_recommend_serves(by_user):
    pipeline, models = by_user
    comparison, _ = compare_directories(EVENTS, **models)
    rows = comparison.measurements["ease"].predictions.to_pandas()
    assert set(rows["user"].astype(int)) == set(EVENTS["user"][read_splits(pipeline) == 2])
    model = ctrflow.load_model(models["ease"])
    for row in rows[:5].itertuples():
        items = set(EVENTS["item"][EVENTS["user"] == int(row.user)].astype(str))
        assert len(row.targets) == len(items) // 5
        expected = model.recommend(sorted(items - set(row.targets)), k=5)["item"]
        assert list(row.items[:5]) == list(expected)


@pytest.mark.parametrize("columns", [{"time": "time"}, {}], ids=["time", "no time"])
def test_training_users_are_scored_on_their_later_new_items(columns, tmp_path):
    pipeline = EventPipeline(EVENTS, tmp_path, columns=columns)
    fitted = EVENTS[read_splits(pipeline) == 0]
    later = fitted.assign(item=fitted["item"] ^ 1, time=fitted["time"] + DURATION_SECONDS)
    events = pd.concat([fitted, later])
    comparison, _ = compare_directories(events, **train_and_save(pipeline, "popularity"))
    rows = comparison.measurements["popularity"].predictions.to_pandas().explode("targets")
    earlier_pairs, later_pairs = (
        set(zip(x["user"], x["item"], strict=True)) for x in (fitted, later)
    )
    actual = set(zip(rows["user"].astype(int), rows["targets"].astype(int), strict=True))
    assert actual == later_pairs - earlier_pairs


def test_unknown_targets_are_misses_and_empty_histories_are_noted(by_time):
    events = EVENTS.assign(item=EVENTS["item"] + 1000, user=np.arange(len(EVENTS)) + 1000)
    comparison, results = compare_directories(events, ease=by_time[1]["ease"])
    assert (results.loc["ease", "recall_at_100"], results.loc["ease", "beats_constant"]) == (
        0,
        False,
    )
    assert [note[:30] for note in comparison.notes] == [
        "100% of the queries have no hi",
        "100% of the targets are not in",
    ]


def test_content_model_finds_new_items_in_the_item_table_beside_the_events(tmp_path):
    items = pd.DataFrame({"item": range(200), "name": [f"group{i // 25}" for i in range(200)]})
    items.to_csv(tmp_path / "items.csv", index=False)
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    columns = {"time": "time", "items": "items.csv", "title": "name"}
    pipeline = EventPipeline(
        tmp_path / "events.csv", tmp_path, columns=columns, split={"by": "time"}
    )
    model = save_variant(pipeline.train("two-tower", dims=[4], train={"max_epochs": 1}))
    new_events = EVENTS.assign(item=EVENTS["item"] + 1000 * (EVENTS["item"] % 2))
    new_events.to_csv(tmp_path / "events.csv", index=False)
    items.assign(item=items["item"] + 1000).to_csv(tmp_path / "items.csv", index=False)
    listed = []
    for data in (tmp_path / "events.csv", new_events):
        predictions = compare_directories(data, model=model)[0].measurements["model"].predictions
        listed.append(predictions.to_pandas()["items"].explode().astype(int).max() >= 1000)
    assert listed == [True, False]


def test_ratings_of_the_training_file_are_the_runs_test_ratings(ratings):
    events, pipeline, variant = ratings
    comparison, results = compare_directories(events, mf=save_variant(variant))
    rows = comparison.measurements["mf"].predictions["row"].to_pylist()
    assert rows == np.flatnonzero(read_splits(pipeline) == 2).tolist()
    for name in ("rmse", "rmse_high", "mae", "rmse_per_rating"):
        assert results.loc["mf", name] == pytest.approx(variant.metrics[name])


@pytest.mark.parametrize("name", ["ease", "two-tower", "recently-viewed", "mf"])
def test_model_saved_by_0_3_0_is_evaluated_with_a_note(name):
    comparison, results = compare_directories(BROWSING_LOG, old=STORED_MODELS / name)
    assert "old cannot tell whether it was trained on any of these events" in "; ".join(
        comparison.notes
    )
    assert results["verdict"].tolist() == ["leader"]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (EVENTS.nsmallest(2000, "time"), "fewer than 2 users have new events; 2,000 of 2,000"),
        (EVENTS.drop(columns="time"), "has no column time"),
        (EVENTS[:0], "the data has no events"),
        (EVENTS.assign(item=None), "no row has both user and item"),
    ],
    ids=["fitted", "no time", "empty", "no items"],
)
def test_unusable_data_is_rejected(by_time, events, message):
    with pytest.raises(InputError, match=message):
        compare_directories(events, **by_time[1])


@pytest.mark.parametrize("fixture_name", ["by_time", "by_user"])
def test_gate_rejects_only_a_significantly_worse_ranker(fixture_name, request):
    pipeline, models = request.getfixturevalue(fixture_name)
    pairs = [("popularity", "ease"), ("ease", "ease"), ("ease", "popularity")]
    decisions = [run_gate(pipeline, models[old], models[new]).decision for old, new in pairs]
    assert decisions == ["promoted", "promoted", "rejected"]


def test_gate_excludes_the_test_events_that_the_champion_was_fitted_on(by_time, tmp_path):
    pipeline, models = by_time
    decisions = []
    for ratios in ([8, 1, 1], [990, 7, 3]):
        split = {"by": "time", "ratios": ratios}
        other = EventPipeline(EVENTS, tmp_path, columns={"time": "time"}, split=split)
        champion = save_variant(other.train("popularity"))
        decisions.append(run_gate(pipeline, champion, models["ease"]))
    assert [(each.decision, each.row_count) for each in decisions] == [
        ("promoted", 300),
        ("undecided", 9),
    ]


def test_gate_prefers_the_lower_rmse_and_needs_one_model_type(ratings, by_time):
    _, pipeline, variant = ratings
    good = save_variant(variant)
    bad = save_variant(pipeline.train("mf", network={"l2": 1e4}, train={"max_epochs": 1}))
    decision = run_gate(pipeline, bad, good)
    assert (decision.decision, run_gate(pipeline, good, bad).decision) == ("promoted", "rejected")
    assert decision.to_tag_values()["challenger_rmse"] == pytest.approx(variant.metrics["rmse"])
    mismatch = run_gate(pipeline, by_time[1]["ease"], good)
    assert (mismatch.decision, "its type is 'recommender'" in mismatch.reason) == (
        "undecided",
        True,
    )


def test_champion_without_a_record_can_be_replaced_but_rejects_nothing(by_time):
    pipeline, models = by_time
    variant = pipeline.train("ease")
    champion = remove_record(save_variant(variant), FITTED_EVENTS_FILE, variant.package)
    assert run_gate(pipeline, champion, models["ease"]).decision == "promoted"
    assert run_gate(pipeline, champion, models["popularity"]).decision == "undecided"


def test_gate_keeps_the_history_of_a_test_user_with_an_unknown_item(tmp_path):
    rare_events = EVENTS.groupby("user").head(1).assign(item=lambda rows: 1000 + rows["user"])
    events = pd.concat([EVENTS, rare_events])
    pipeline = EventPipeline(events, tmp_path, columns={"time": "time"})
    models = train_and_save(pipeline, "ease", "popularity")
    decision = run_gate(pipeline, models["ease"], models["popularity"])
    expected = compare_directories(events, **models)[1].loc["ease", "ndcg_at_100"]
    assert (decision.decision, decision.champion_value) == ("rejected", pytest.approx(expected))


def test_split_by_last_item_gives_the_runs_test_metrics_despite_equal_times(tmp_path):
    events = EVENTS.assign(time=EVENTS["time"] // 300_000 * 300_000)
    pipeline = EventPipeline(events, tmp_path, columns={"time": "time"}, split={"by": "last"})
    variant = pipeline.train("ease")
    model = save_variant(variant)
    comparison, results = compare_directories(events, ease=model)
    assert comparison.row_count == events["user"].nunique()
    for name in ("recall_at_10", "ndcg_at_100"):
        assert results.loc["ease", name] == pytest.approx(variant.metrics[name])
    assert run_gate(pipeline, model, model).row_count == comparison.row_count
