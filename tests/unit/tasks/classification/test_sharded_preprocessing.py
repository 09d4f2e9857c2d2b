from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ctrflow.artifacts.manifest import read_manifest
from ctrflow.config.data import Columns, DataConfig, SampleConfig, SplitConfig
from ctrflow.data.encoded_shards import link_encoded_shards
from ctrflow.data.io import partitions
from ctrflow.data.repeated_records import COMPLETE_ROWS_DIRECTORY
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.data.schema import SPLITS
from ctrflow.data.splitting import write_split
from ctrflow.errors import InputError
from ctrflow.tasks.classification import field_counts
from ctrflow.tasks.classification.config import PreprocessConfig
from ctrflow.tasks.classification.preprocessing import write_encoded_splits
from ctrflow.tasks.classification.sharded_preprocessing import write_fitted_encoder
from tests.support.shards import DEFAULT_CONFIGS, run_sharded_steps

FEATURES = {
    "numeric": ["price", "visits"],
    "categorical": ["item", "city"],
    "multi_valued": ["tags"],
    "sequences": {"history": "item"},
}
FILE_BOUNDARIES = [0, 1, 200, 200, 450, 900]


def generate_rows(row_count=900, seed=0):
    rng = np.random.default_rng(seed)

    def generate_lists(values):
        return ["|".join(rng.choice(values, rng.integers(4))) for _ in range(row_count)]

    items = [f"i{index}" for index in range(300)]
    return pd.DataFrame(
        {
            "label": rng.integers(2, size=row_count),
            "id": np.arange(row_count) + seed * 10_000,
            "price": rng.normal(size=row_count).round(4),
            "visits": rng.choice([0, 1, 5, np.nan], row_count),
            "item": rng.choice(items, row_count),
            "city": rng.choice(["Oslo", "OSLO", "Lima", "", "null"], row_count),
            "tags": generate_lists(["Eco", "eco", "Sale"]),
            "history": generate_lists(items),
            "user": rng.integers(80, size=row_count),
            "day": rng.choice(pd.date_range("2026-01-01", periods=9), row_count),
            "weight": rng.integers(1, 4, row_count),
        }
    )


def fingerprint_rows(rows, directory, fixed_rows=(), **columns):
    (data := directory / "data").mkdir()
    for index, (start, stop) in enumerate(pairwise([*FILE_BOUNDARIES[:-1], len(rows)])):
        rows[start:stop].to_csv(data / f"day_{index}.csv", index=False)
    fixed_paths = {split: str(directory / f"{split}.csv") for split in fixed_rows}
    for split, path in fixed_paths.items():
        fixed_rows[split].to_csv(path, index=False)
    return fingerprint_click_log(
        DataConfig(path=str(data)), Columns(**FEATURES, **columns), 5, fixed_paths
    )


def assert_sharded_steps_equal_single_tasks(source, directory, **configs):
    """Return the summary of the split, and whether the sample step had to read the features."""
    configs = DEFAULT_CONFIGS | configs
    actual, expected = run_sharded_steps(source, directory / "many", **configs), directory / "one"
    write_sample(source, configs["sample"], expected / "sample")
    write_split(expected / "sample", configs["split"], expected / "split")
    outputs = (expected / name for name in ("encoded", "encoder", "profile"))
    write_encoded_splits(expected / "sample", expected / "split", configs["preprocess"], *outputs)
    for name in ("encoder", "profile"):
        assert read_manifest(actual / name) == read_manifest(expected / name)
    for name in ("split", *(f"encoded/{split}" for split in SPLITS)):
        np.testing.assert_equal(
            *(partitions.read_columns(path / name).to_pydict() for path in (actual, expected))
        )
    has_features = (actual / "sample" / COMPLETE_ROWS_DIRECTORY).exists()
    return read_manifest(actual / "split")["summary"], has_features


@pytest.mark.parametrize(
    ("columns", "configs"),
    [
        ({}, {}),
        ({}, {"sample": SampleConfig(rows=120), "preprocess": PreprocessConfig(hash_buckets=20)}),
        ({"time": "day", "weight": "weight"}, {"split": SplitConfig(by="time")}),
        ({"group": "user"}, {"split": SplitConfig(by="group"), "sample": SampleConfig(rows=500)}),
    ],
)
def test_sharded_steps_equal_single_tasks(tmp_path, monkeypatch, columns, configs):
    monkeypatch.setattr(partitions, "PART_ROWS", 170)
    monkeypatch.setattr(field_counts, "NORMALIZATION_SAMPLE_SIZE", 150)
    source = fingerprint_rows(generate_rows(), tmp_path, **columns)
    _, has_features = assert_sharded_steps_equal_single_tasks(source, tmp_path, **configs)
    assert not has_features


@pytest.mark.parametrize(("copy_count", "ids"), [(3, ["id"]), (200, [])])
def test_repeats_are_detected_across_shards(tmp_path, copy_count, ids):
    rows = generate_rows()
    copies = rows[:copy_count].assign(item=rows["item"].str.upper())
    source = fingerprint_rows(pd.concat([rows, copies]), tmp_path, ids=ids)
    summary, has_features = assert_sharded_steps_equal_single_tasks(source, tmp_path)
    assert (summary["repeated_rows"], has_features) == (copy_count, not ids)


def test_fixed_splits_follow_the_shards_and_exclude_their_copies(tmp_path):
    rows = generate_rows()
    test_rows = pd.concat([generate_rows(90, seed=2), rows[300:303]])
    fixed_rows = {"val": generate_rows(70, seed=1), "test": test_rows}
    source = fingerprint_rows(rows, tmp_path, fixed_rows, ids=["id"])
    summary, _ = assert_sharded_steps_equal_single_tasks(
        source, tmp_path, sample=SampleConfig(rows=890)
    )
    assert summary["excluded_rows"] == 3


def test_missing_output_of_a_shard_is_rejected(tmp_path):
    directory = run_sharded_steps(fingerprint_rows(generate_rows(), tmp_path), tmp_path / "many")
    counts, encoded = (sorted(directory.glob(f"*/{name}"))[1:] for name in ("counts", "encoded"))
    inputs = (directory / "sample", directory / "split", counts)
    with pytest.raises(InputError, match="only 4 of 5 shards could be counted"):
        write_fitted_encoder(*inputs, PreprocessConfig(), tmp_path / "fitted")
    with (
        pytest.raises(InputError, match="only 3 of 4 shards could be encoded"),
        link_encoded_shards(directory / "merged", encoded),
    ):
        pass


def test_row_range_is_read_across_row_groups(tmp_path):
    pq.write_table(pa.table({"a": range(10)}), path := tmp_path / "part", row_group_size=4)
    for start in range(11):
        for stop in (*range(start, 11), None):
            actual = partitions.read_row_range(path, ["a", "absent"], start, stop)
            assert actual["a"].to_pylist() == list(range(10))[start:stop]
