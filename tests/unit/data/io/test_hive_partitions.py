"""Partition columns in directory names."""

import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from ctrflow.data.io import remote
from tests.support.tables import SITE_LOG, read_table, write_files


def test_hive_partitions_are_columns(tmp_path):
    frame = SITE_LOG.assign(site=["a/b", None] * 20)
    frame.to_parquet(tmp_path / "logs", partition_cols=["site", "label"])
    table = read_table(tmp_path / "logs", numeric=["price"], categorical=["Site"])
    assert set(zip(table["Site"], table["label"], strict=True)) == {("a/b", 0), (None, 1)}
    assert sorted(table["price"]) == pytest.approx(SITE_LOG["price"].tolist())


def test_hive_partitions_in_a_bucket_are_columns(tmp_path, monkeypatch):
    SITE_LOG.to_parquet(tmp_path / "logs", partition_cols=["site"])
    (tmp_path / "logs" / "_SUCCESS").touch()
    filesystem = SubTreeFileSystem(str(tmp_path), LocalFileSystem())
    monkeypatch.setattr(
        remote, "resolve_filesystem", lambda url: (filesystem, url.removeprefix("s3://"))
    )
    assert sorted(read_table("s3://logs/", categorical=["site"])["site"]) == sorted(
        SITE_LOG["site"]
    )


def test_equal_files_in_different_partitions_are_not_duplicates(tmp_path):
    write_files(tmp_path, {f"day={day}/part.csv": "label,site\n0,a\n1,b\n" for day in (1, 2)})
    assert read_table(tmp_path, categorical=["day"])["day"] == ["1", "1", "2", "2"]
    assert len(read_table(tmp_path, categorical=["site"])["site"]) == 4
