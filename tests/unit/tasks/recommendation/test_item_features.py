"""The encoding of item content."""

import numpy as np
from safetensors.numpy import load_file

from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import (
    BROWSING_LOG,
    ITEM_TABLE,
    RANDOM_EVENTS,
    create_pipeline_with_item_table,
    read_item_ids,
)


def load_content_by_item(pipeline):
    content = load_file(pipeline.directory / "encoded" / "content.safetensors")["items"]
    return dict(zip(read_item_ids(pipeline), content, strict=True))


def test_item_table_provides_content_and_items_without_events(tmp_path):
    BROWSING_LOG[["user", "item", "time"]].to_csv(tmp_path / "log.csv", index=False)
    items = BROWSING_LOG.dropna(subset="item").drop_duplicates("item")[["item", "title"]][5:]
    (tmp_path / "items.csv").write_text(items.to_csv(index=False) + "unsold,stylea topicb\n")
    columns = {"time": "time", "title": "title", "items": "items.csv"}
    pipeline = EventPipeline(tmp_path / "log.csv", tmp_path, columns=columns, models=["two-tower"])
    content = load_content_by_item(pipeline)
    assert sum(not tokens.any() for tokens in content.values()) == 5
    assert np.count_nonzero(content["unsold"]) == 2


def test_equivalent_category_or_aspect_values_are_one_token(tmp_path):
    values = ["00501", "501", "Caf\u00e9", "CAFE\u0301", "TRUE", "1", "NA", "other"]
    items = ITEM_TABLE[:8].assign(zone=values, tag=values)
    columns = {"item_key": "id", "category": "zone", "aspects": ["tag"]}
    pipeline = create_pipeline_with_item_table(tmp_path, RANDOM_EVENTS, items, **columns)
    content = load_content_by_item(pipeline)
    rows = np.stack([content[item] for item in items["id"]])
    assert np.count_nonzero(rows, axis=1).tolist() == [3] * 8
    assert (rows[0::2] == rows[1::2]).all(1).tolist() == [True, True, True, False]
