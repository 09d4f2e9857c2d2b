"""Missing, equivalent and composite ids."""

import pandas as pd
import pyarrow as pa
from pandas.testing import assert_frame_equal

import ctrflow
from ctrflow.data.schema import KEY_SEPARATOR
from ctrflow.tasks.recommendation.ids import mask_placeholders
from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import (
    ITEM_TABLE,
    RANDOM_EVENTS,
    SPLIT_BY_TIME,
    create_pipeline_with_item_table,
    read_item_ids,
)


def read_encoded_events(pipeline):
    return pipeline.dataset.table.drop_columns("row")


def test_placeholder_ids_are_excluded_and_counted(tmp_path):
    placeholders = ["NA", "NULL", "null", "None", "N/A", "\\N", " nan ", "\xa0", ""]
    rows = RANDOM_EVENTS[: len(placeholders)]
    events = pd.concat(
        [rows.assign(user=placeholders), RANDOM_EVENTS, rows.assign(item=placeholders)]
    )
    actual = EventPipeline(events, tmp_path, **SPLIT_BY_TIME)
    expected = EventPipeline(RANDOM_EVENTS, tmp_path, **SPLIT_BY_TIME)
    assert actual.sample_summary.excluded_counts == {"with no user": 9, "with no item": 9}
    assert read_encoded_events(actual) == read_encoded_events(expected)


def test_region_code_na_is_a_valid_part_of_a_composite_id():
    ids = [KEY_SEPARATOR.join(parts) for parts in (("NA", "7"), ("DE", "NULL"), ("NA", "NA"))]
    assert mask_placeholders(pa.array(ids)).to_pylist() == [ids[0], None, None]


def test_ids_that_differ_by_case_or_zero_padding_are_equal(tmp_path):
    events = RANDOM_EVENTS.copy()
    events.loc[300:, "user"] = RANDOM_EVENTS["user"].str.upper()
    events.loc[300:, "item"] = RANDOM_EVENTS["item"].astype(int).astype(str)
    actual = EventPipeline(events, tmp_path, **SPLIT_BY_TIME)
    expected = EventPipeline(RANDOM_EVENTS, tmp_path, **SPLIT_BY_TIME)
    assert read_encoded_events(actual) == read_encoded_events(expected)
    assert read_item_ids(actual) == read_item_ids(expected)


def test_composite_item_key_is_equivalent_to_a_simple_one(tmp_path):
    def split_ids(ids):
        return {"shop": "s" + ids.str[2], "sku": "k" + ids.str[3]}

    def train_ease(events, items, **columns):
        pipeline = create_pipeline_with_item_table(tmp_path, events, items, **columns)
        return ctrflow.load_model(pipeline.train("ease").save())

    events = RANDOM_EVENTS.assign(**split_ids(RANDOM_EVENTS["item"])).drop(columns="item")
    items = ITEM_TABLE.assign(**split_ids(ITEM_TABLE["id"])).rename(columns={"shop": "store"})
    simple = train_ease(RANDOM_EVENTS, ITEM_TABLE, item_key="id")
    composite = train_ease(events, items, item=["shop", "sku"], item_key=["store", "sku"])
    expected = simple.recommend(["0012", "0003"])
    expected["item"] = expected["item"].str.replace(r"00(.)(.)", r"s\1|k\2", regex=True)
    rows = pd.DataFrame({"shop": ["s1", "s0"], "sku": ["k2", "k3"]})
    for history in (rows, ["s1|k2", "s0|k3"], [("s1", "k2"), ("S0", "K3")]):
        assert_frame_equal(composite.recommend(history), expected)
