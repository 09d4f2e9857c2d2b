import numpy as np
import pandas as pd
import pytest

from ctrflow.config.data import Columns, DataConfig, SampleConfig, SplitConfig
from ctrflow.data.io.partitions import read_columns
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.data.splitting import write_split
from ctrflow.errors import InputError
from ctrflow.tasks.classification.config import PreprocessConfig
from ctrflow.tasks.classification.preprocessing import write_encoded_splits
from tests.support.shards import write_shards

COLUMNS = Columns(numeric=["x"], categorical=["site"], ids=["id"], group="site")


def generate_rows(row_count, first_id):
    rng = np.random.default_rng(first_id)
    return pd.DataFrame(
        {
            "id": np.arange(row_count) + first_id,
            "label": rng.integers(2, size=row_count),
            "x": rng.normal(size=row_count).round(6),
            "site": rng.integers(30, size=row_count),
        }
    )


@pytest.fixture
def frames(tmp_path):
    frames = {
        "train": generate_rows(800, 0),
        "val": generate_rows(70, 1000),
        "test": generate_rows(90, 2000),
    }
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    return frames


def fingerprint_splits(directory, splits, path="train.csv", columns=COLUMNS, shards=1):
    """`splits` maps each fixed split to its file's name."""
    paths = {split: str(directory / name) for split, name in splits.items()}
    return fingerprint_click_log(DataConfig(path=str(directory / path)), columns, shards, paths)


def encode_splits(directory, source, by="label", sample_rows=None, shard_directories=()):
    """Return each split's encoded rows, and the profile."""
    sample, split, *outputs = (directory / "steps" / str(index) for index in range(5))
    sample.parent.mkdir()
    write_sample(source, SampleConfig(rows=sample_rows), sample, shard_directories)
    write_split(sample, SplitConfig(by=by), split)
    profile = write_encoded_splits(sample, split, PreprocessConfig(), *outputs)
    return {
        name: read_columns(outputs[0] / name).to_pandas() for name in profile.encoded.counts
    }, profile


def assert_has_all_rows(encoded, frame):
    assert encoded["row"].tolist() == list(range(len(frame)))
    assert encoded["label"].tolist() == frame["label"].tolist()


def test_each_split_is_its_file_in_any_format(frames, tmp_path):
    frames["val"].to_parquet(tmp_path / "val.parquet")
    frames["test"].iloc[:, ::-1].to_csv(tmp_path / "test.csv", sep=";", decimal=",", index=False)
    source = fingerprint_splits(tmp_path, {"val": "val.parquet", "test": "test.csv"})
    encoded, profile = encode_splits(tmp_path, source)
    (field,) = profile.encoded.fields.numeric
    for name, frame in frames.items():
        assert_has_all_rows(encoded[name], frame)
        logs = np.sign(frame["x"]) * np.log1p(frame["x"].abs())
        actual = encoded[name]["x:x"] * field.deviation + field.mean
        assert actual.tolist() == pytest.approx(logs.tolist(), abs=1e-5)
    assert encoded["train"]["x:x"].mean() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("by", ["label", "time", "group"])
@pytest.mark.parametrize(("fixed", "other"), [("val", "test"), ("test", "val")])
def test_remaining_splits_divide_the_main_file_by_their_ratios(frames, tmp_path, by, fixed, other):
    encoded, _ = encode_splits(tmp_path, fingerprint_splits(tmp_path, {fixed: f"{fixed}.csv"}), by)
    assert_has_all_rows(encoded[fixed], frames[fixed])
    assert sorted([*encoded["train"]["row"], *encoded[other]["row"]]) == list(range(800))
    assert len(encoded[other]) == pytest.approx(200, abs=20 if by == "group" else 1)
    if by == "time":
        assert encoded["train"]["row"].max() < encoded[other]["row"].min()
    if by == "group":
        assert not set(encoded["train"]["group"]) & set(encoded[other]["group"])


def test_sampling_and_sharding_apply_only_to_the_main_file(frames, tmp_path):
    for index in range(2):
        frames["train"][index * 400 :][:400].to_csv(tmp_path / f"day_{index}.csv", index=False)
    source = fingerprint_splits(tmp_path, {"test": "test.csv"}, "day_*.csv", shards=2)
    assert (
        source.list_shards()
        == fingerprint_splits(tmp_path, {}, "day_*.csv", shards=2).list_shards()
    )
    shard_directories = [path / "rows" for path in write_shards(source, tmp_path)]
    encoded, _ = encode_splits(tmp_path, source, "label", 400, shard_directories)
    assert_has_all_rows(encoded["test"], frames["test"])
    assert len(encoded["train"]) + len(encoded["val"]) == 400


def test_training_copies_of_test_records_are_excluded(frames, tmp_path):
    leaked = pd.concat([frames["train"], frames["test"][:25]])
    leaked.to_csv(tmp_path / "train.csv", index=False)
    source = fingerprint_splits(tmp_path, {"val": "val.csv", "test": "test.csv"})
    encoded, profile = encode_splits(tmp_path, source)
    for name, frame in frames.items():
        assert_has_all_rows(encoded[name], frame)
    assert profile.split_adjustments.startswith("25 rows are excluded")


def test_side_tables_are_joined_to_fixed_splits(frames, tmp_path):
    sites = pd.DataFrame({"site": range(30), "parity": ["even", "odd"] * 15})
    sites.to_csv(tmp_path / "sites.csv", index=False)
    join = {"file": "sites.csv", "key": "site", "columns": ["parity"]}
    columns = Columns(numeric=["x"], categorical=["parity"], joins=[join])
    source = fingerprint_splits(tmp_path, {"test": "test.csv"}, columns=columns)
    codes = encode_splits(tmp_path, source)[0]["test"]["x:parity"]
    assert set(codes) == {2, 3}
    assert codes.groupby(frames["test"]["site"] % 2).nunique().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("splits", "path", "message"),
    [
        ({"val": "test.csv", "test": "test.csv"}, "train.csv", "also in data.validation_path"),
        ({"test": "test.csv"}, "t*.csv", "data.test_path=.* also in data.path"),
        ({"test": "absent.csv"}, "train.csv", "absent.csv: no such file"),
    ],
)
def test_shared_and_missing_files_are_rejected(frames, tmp_path, splits, path, message):
    with pytest.raises(InputError, match=message):
        fingerprint_splits(tmp_path, splits, path)


def test_fixed_split_with_one_class_is_rejected_by_name(frames, tmp_path):
    frames["test"].assign(label=0).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match=r"test\.csv has a single class"):
        encode_splits(tmp_path, fingerprint_splits(tmp_path, {"test": "test.csv"}))


def test_edit_of_a_fixed_split_is_detected(frames, tmp_path):
    source = fingerprint_splits(tmp_path, {"test": "test.csv"})
    frames["test"][1:].to_csv(tmp_path / "test.csv", index=False)
    assert fingerprint_splits(tmp_path, {"test": "test.csv"}) != source
    with pytest.raises(InputError, match=r"test\.csv: the data changed"):
        encode_splits(tmp_path, source)
