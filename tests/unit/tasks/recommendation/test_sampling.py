"""The sample step: source formats, times, filters and the item table."""

import gzip
import zipfile

import pandas as pd
import pytest

from ctrflow.data.io import csv_reader
from ctrflow.data.io.partitions import read_columns
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.testing.event_pipeline import BROWSING_COLUMNS, EventPipeline
from tests.support.events import (
    BROWSING_LOG,
    ITEM_TABLE,
    RANDOM_EVENTS,
    create_pipeline_with_item_table,
    read_item_ids,
)

MOVIELENS_RATINGS = BROWSING_LOG.dropna(subset="item")[["user", "item", "rating", "time"]].set_axis(
    ["userId", "movieId", "rating", "timestamp"], axis=1
)


def assert_same_encoded_data(actual, expected):
    for name in ("encoded", "encoder/items"):
        assert read_columns(actual.directory / name).equals(read_columns(expected.directory / name))


@pytest.mark.parametrize("file_name", ["ratings.dat", "u.data", "ratings.dat.gz", "ml.zip"])
def test_movielens_formats_give_the_same_events(tmp_path, monkeypatch, file_name):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 1001)  # Some blocks end between two colons.
    source = tmp_path / "data"
    source.mkdir()
    text = MOVIELENS_RATINGS.to_csv(sep="\t", header=False, index=False)
    data = (text if file_name == "u.data" else text.replace("\t", "::")).encode()
    (source / "movies.dat").write_text("1::Toy Story (1995)::Animation")
    if file_name == "ml.zip":
        source /= file_name
        with zipfile.ZipFile(source, "w") as archive:
            archive.writestr("ml-1m/ratings.dat", data)
            archive.writestr("ml-1m/users.dat", "1::F")
    else:
        (source / file_name).write_bytes(gzip.compress(data) if file_name.endswith("gz") else data)
    recipe = load_recipe("movielens", [("data.path", "x")])
    settings = recipe.model_dump(include={"columns", "sample"})
    expected = EventPipeline(MOVIELENS_RATINGS, tmp_path, **settings)
    assert_same_encoded_data(EventPipeline(source, tmp_path, **settings), expected)


@pytest.mark.parametrize(
    "time_format", ["%Y-%m-%d %H:%M:%S UTC", "%d.%m.%Y %H:%M:%S", "milliseconds"]
)
def test_time_formats_give_the_same_seconds(tmp_path, time_format):
    if time_format == "milliseconds":
        times = BROWSING_LOG["time"] * 1000
    else:
        times = pd.to_datetime(BROWSING_LOG["time"].astype(int), unit="s").dt.strftime(time_format)
    settings = {"columns": BROWSING_COLUMNS, "models": ["two-tower"]}
    actual = EventPipeline(BROWSING_LOG.assign(time=times), tmp_path, **settings)
    assert_same_encoded_data(actual, EventPipeline(BROWSING_LOG, tmp_path, **settings))


def test_times_of_unknown_unit_order_events_and_disable_staleness(tmp_path):
    serial_dates = BROWSING_LOG.assign(time=BROWSING_LOG["time"] / 86_400 + 25_569)
    in_seconds, in_days = (
        EventPipeline(events, tmp_path, columns=BROWSING_COLUMNS, split={"by": "time"}).dataset
        for events in (BROWSING_LOG, serial_dates)
    )
    assert in_days.table.drop_columns("time") == in_seconds.table.drop_columns("time")
    assert (in_seconds.catalogue.has_staleness, in_days.catalogue.has_staleness) == (True, False)


def test_filters_count_excluded_rows_and_sampling_keeps_all_events_of_a_user(tmp_path):
    events = BROWSING_LOG.assign(
        user=BROWSING_LOG["user"].mask(BROWSING_LOG.index < 7),
        event=BROWSING_LOG["event"].str.upper(),
    )
    sample = {"rating_above": 2, "events": ["view"], "min_user_events": 20, "rows": 1500}
    columns = BROWSING_COLUMNS | {"rating": "rating"}
    pipeline = EventPipeline(events, tmp_path, columns=columns, sample=sample)
    matching_events = events[7:].query("event == 'VIEW' and rating > 2")
    event_counts = matching_events["user"].value_counts()
    sampled_rows = read_columns(pipeline.directory / "sample")["row"].to_numpy()
    sampled_counts = events.loc[sampled_rows, "user"].value_counts()
    assert sampled_counts.to_dict() == event_counts[sampled_counts.index].to_dict()
    assert 1500 <= sampled_counts.sum() < 1500 + sampled_counts.max()
    assert pipeline.sample_summary.excluded_counts == {
        "with no user": 7,
        "by rating or event type": len(events) - 7 - len(matching_events),
        "by sample.min_user_events": event_counts[event_counts < 20].sum(),
        "by sample.rows": event_counts[event_counts >= 20].sum() - sampled_counts.sum(),
    }


@pytest.mark.parametrize("columns", [{"item_key": "id"}, {"item_order": ["item", "name"]}])
def test_item_table_with_a_differently_named_key(tmp_path, columns):
    items = pd.concat([ITEM_TABLE, ITEM_TABLE[:2].assign(id="NULL")])
    events = RANDOM_EVENTS.astype({"item": int})
    pipeline = create_pipeline_with_item_table(tmp_path, events, items, **columns)
    assert sorted(read_item_ids(pipeline)) == ITEM_TABLE["id"].tolist()
    assert pipeline.sample_summary.excluded_counts == {"item table rows with no id": 2}


@pytest.mark.parametrize(
    ("items", "columns", "message"),
    [
        (ITEM_TABLE, {}, "no column item.*columns.item_key"),
        (
            ITEM_TABLE.assign(id="x" + ITEM_TABLE["id"]),
            {"item_key": "id"},
            "such as 'x0000', equals an item",
        ),
        (ITEM_TABLE, {"item_key": ["id", "name"]}, "columns.item has 1 columns"),
    ],
)
def test_item_table_with_a_wrong_key_is_rejected(tmp_path, items, columns, message):
    with pytest.raises(InputError, match=message):
        create_pipeline_with_item_table(tmp_path, RANDOM_EVENTS, items, **columns)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (BROWSING_LOG.assign(user=None), "there are no events; excluded: 3,000 with no user"),
        (
            BROWSING_LOG.assign(time=BROWSING_LOG["time"].mask(BROWSING_LOG.index == 9)),
            "data row 10: the time is missing",
        ),
        (BROWSING_LOG.drop(columns="item"), "no column item"),
    ],
)
def test_unusable_events_are_rejected(tmp_path, events, message):
    with pytest.raises(InputError, match=message):
        EventPipeline(events, tmp_path, columns={"time": "time"})


def test_min_user_events_that_excludes_every_user_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"fewer events than sample\.min_user_events=600"):
        EventPipeline(RANDOM_EVENTS, tmp_path, sample={"min_user_events": 600})
