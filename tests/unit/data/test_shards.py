from itertools import pairwise

import pytest

from ctrflow.config.data import DataConfig, SampleConfig
from ctrflow.data.io import partitions
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.data.shards import write_shard
from ctrflow.errors import InputError
from tests.support.commands import run_ctrflow
from tests.support.shards import write_shards
from tests.support.steps import (
    assert_same_results,
)


@pytest.fixture
def days(log, tmp_path):
    """A directory with the log as twelve files of unequal length."""
    (directory := tmp_path / "days").mkdir()
    lines, ends = log.read_text().splitlines(keepends=True), [0, 1, *range(100, 3001, 290)]
    for index, (start, stop) in enumerate(pairwise(ends)):
        (directory / f"day_{index}").write_text("".join(lines[start:stop]) + "\n")
    return directory


def write_sharded_sample(days, out, shards, **settings):
    source = fingerprint_click_log(DataConfig(path=str(days)), shards=shards)
    directories = [path / "rows" for path in write_shards(source, out)]
    return write_sample(source, SampleConfig(**settings), out / "sample", directories)


@pytest.mark.parametrize("shards", [1, 5, 100])
@pytest.mark.parametrize("rows", [None, 700])
def test_sharded_sample_equals_unsharded_sample(days, tmp_path, shards, rows):
    source = fingerprint_click_log(DataConfig(path=str(days)))
    expected = write_sample(source, SampleConfig(rows=rows), tmp_path / "whole")
    assert write_sharded_sample(days, tmp_path, shards, rows=rows) == expected
    first, second = (partitions.read_columns(tmp_path / name) for name in ("whole", "sample"))
    assert repr(first.to_pydict()) == repr(second.to_pydict())  # NaN is not equal to itself.


def test_shards_with_different_negative_labels_are_rejected(days, tmp_path):
    text = (days / "day_11").read_text()
    (days / "day_11").write_text(
        "".join("-1" + s[1:] if s[0] == "0" else s for s in text.splitlines(True))
    )
    with pytest.raises(InputError, match="mix the labels -1 and 0"):
        write_sharded_sample(days, tmp_path, 12)


def test_shard_modified_after_planning_is_rejected(days, tmp_path):
    first, second = fingerprint_click_log(DataConfig(path=str(days)), shards=2).list_shards()
    (days / "day_11").write_text((days / "day_10").read_text())
    write_shard(first, tmp_path / "first", tmp_path / "first_keys")
    with pytest.raises(InputError, match="changed while it was being read"):
        write_shard(second, tmp_path / "second", tmp_path / "second_keys")


@pytest.mark.slow
def test_sharded_run_equals_unsharded_run(days, log, tmp_path):
    def run(data, out, *options):
        grid = ["--models", "fm", "--dims", "4", "--set", "train.max_epochs=1"]
        return run_ctrflow(tmp_path, "run", "criteo", "--data", data, "--out", out, *grid, *options)

    assert run(log, "one").returncode == 0
    assert run(days, "many", "--set", "data.shards=3").returncode == 0
    assert_same_results(tmp_path / "one", tmp_path / "many")
    with (days / "day_7").open("a") as file:
        file.write("1\t2\n")
    failed = run(days, "bad", "--set", "data.shards=3")
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
    assert "day_7, line 292" in failed.stderr
