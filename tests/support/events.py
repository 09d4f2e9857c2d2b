"""Event tables and shortcuts for the recommendation task's tests."""

import numpy as np
import pandas as pd

from ctrflow.data.io.locations import Location
from ctrflow.data.io.partitions import read_array, read_columns
from ctrflow.serving.recommend import RecommendOptions, recommend_file
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.testing.event_pipeline import EventPipeline, generate_browsing_log

BROWSING_LOG = generate_browsing_log(3000)

_RNG = np.random.default_rng(0)
RANDOM_EVENTS = pd.DataFrame(
    {
        "user": [f"u{index}" for index in _RNG.integers(40, size=600)],
        "item": [f"{index:04}" for index in _RNG.integers(30, size=600)],
        "time": pd.date_range("2026-01-01", periods=600, freq="3h").strftime("%d/%m/%Y %H:%M"),
    }
)
"""Has zero-padded item ids and day-first dates."""
ITEM_TABLE = pd.DataFrame({"id": [f"{index:04}" for index in range(31)], "name": "band"})
"""The items of RANDOM_EVENTS, and one more."""
SPLIT_BY_TIME = {"columns": {"time": "time"}, "split": {"by": "time"}}

START_TIME, DURATION_SECONDS = 1_700_000_000, 1_000_000
USER_COUNT, ITEM_COUNT, GROUP_SIZE = 200, 200, 25


def generate_grouped_events(has_signal=True):
    """With `has_signal`, a user's items are from one group, and an item determines its rating."""
    rng, users = np.random.default_rng(0), np.arange(USER_COUNT).repeat(15)
    items = rng.integers(ITEM_COUNT, size=len(users))
    ratings = rng.integers(1, 6, len(users))
    if has_signal:
        items = users * GROUP_SIZE % ITEM_COUNT + items % GROUP_SIZE
        ratings = 1 + items % 5
    times = START_TIME + rng.integers(DURATION_SECONDS, size=len(users))
    return pd.DataFrame({"user": users, "item": items, "time": times, "rating": ratings})


def create_histories(*item_lists):
    lengths = np.array([len(items) for items in item_lists])
    items = np.array([item for items in item_lists for item in items], np.int32)
    ends = lengths.cumsum()
    return Histories(items, np.zeros(len(items), np.int8), ends - lengths, ends)


def create_pipeline_with_item_table(directory, events, items, **columns):
    events.to_csv(directory / "events.csv", index=False)
    items.to_csv(directory / "items.csv", index=False)
    columns = {"items": "items.csv", "title": "name"} | columns
    return EventPipeline(directory / "events.csv", directory, columns=columns)


def read_item_ids(pipeline):
    return read_columns(pipeline.directory / "encoder" / "items")["item"].to_pylist()


def read_splits(pipeline):
    """Return the split of each sampled event, in source order."""
    return read_array(pipeline.directory / "split", "split")


def run_recommend(model_path, history_path, output_path, **options):
    """Do what `ctrflow recommend` does, and return its summary."""
    defaults = {"k": 2, "repeats": None, "clusters": 0, "items": None, "encoding": "utf-8"}
    history = Location(str(history_path))
    return recommend_file(model_path, history, output_path, RecommendOptions(**defaults | options))
