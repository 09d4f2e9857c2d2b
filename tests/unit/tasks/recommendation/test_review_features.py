"""Review documents and their word vectors."""

import numpy as np
import pyarrow as pa
import pytest
from safetensors.numpy import load_file

from ctrflow.tasks.recommendation.schema import TEST, TRAIN, VAL
from ctrflow.testing.event_pipeline import REVIEW_COLUMNS, EventPipeline
from tests.support.events import BROWSING_LOG, read_splits


def load_documents(pipeline):
    return load_file(pipeline.directory / "encoded" / "documents.safetensors")


def test_documents_contain_only_training_reviews(tmp_path):
    events = BROWSING_LOG.dropna(subset="item").reset_index(drop=True)
    settings = {"columns": REVIEW_COLUMNS, "models": ["deepconn"]}
    settings["preprocess"] = {"document_words": 400, "word_size": 4}
    pipeline = EventPipeline(events, tmp_path, **settings)
    splits = read_splits(pipeline)
    altered = events.assign(review=events["review"].where(splits == TRAIN, "superb secret secret"))
    expected = load_documents(pipeline)
    actual = load_documents(EventPipeline(altered, tmp_path, **settings))
    assert all(np.array_equal(actual[name], expected[name]) for name in expected)
    word_count = 4 * np.count_nonzero(splits == TRAIN)
    assert np.count_nonzero(actual["users"]) == np.count_nonzero(actual["items"]) == word_count
    assert not events[np.isin(splits, [TRAIN, VAL, TEST])].duplicated(["user", "item"]).any()


@pytest.mark.parametrize("file_name", ["glove.txt", "fasttext.vec.gz", "word2vec.bin"])
def test_pretrained_word_vectors_are_filtered_and_scaled(tmp_path, file_name):
    vectors = {"The": [9, 9], "good": [3, 4], "new_york": [9, 9], "poor": [0, -5]}
    if file_name.endswith(".bin"):
        lines = [f"{word} ".encode() + np.float32(xy).tobytes() for word, xy in vectors.items()]
    else:
        lines = [f"{word} {x} {y}".encode() for word, (x, y) in vectors.items()]
    header = [] if file_name == "glove.txt" else [b"4 2"]
    with pa.output_stream(tmp_path / file_name) as file:
        file.write(b"\n".join([*header, *lines, b""]))
    data = {"word_vectors": str(tmp_path / file_name)}
    pipeline = EventPipeline(
        BROWSING_LOG, tmp_path, columns=REVIEW_COLUMNS, models=["naecf"], data=data
    )
    expected = np.array([[0, 0], [0.6, 0.8], [0, -1]])
    assert load_documents(pipeline)["vectors"] == pytest.approx(expected)
