"""Fingerprints of source files."""

import pytest

from ctrflow.config.data import Columns, DataConfig, SampleConfig
from ctrflow.data.fingerprint import compute_fingerprint
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.errors import InputError
from tests.support.tables import write_files


def test_renaming_a_partition_changes_the_fingerprint(tmp_path):
    write_files(tmp_path, {"day=1/part.csv": "label,site\n0,a\n1,b\n"})
    data, columns = DataConfig(path=str(tmp_path)), Columns(categorical=["day"])
    before = fingerprint_click_log(data, columns)
    (tmp_path / "day=1").rename(tmp_path / "day=2")
    assert fingerprint_click_log(data, columns).fingerprint != before.fingerprint


def test_file_that_changes_after_fingerprinting_is_rejected(log, tmp_path):
    (tmp_path / "log").write_text(log.read_text())
    source = fingerprint_click_log(DataConfig(path=str(tmp_path / "log")))
    (tmp_path / "log").write_text(log.read_text() * 2)
    with pytest.raises(InputError, match="changed while"):
        write_sample(source, SampleConfig(), tmp_path / "out")


def test_fingerprint_depends_on_every_block_and_on_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr("ctrflow.data.fingerprint.HASH_BLOCK_BYTES", 4)
    contents = [b"", b"abcdefgh", b"efghabcd", b"abcdefghi", b"abcdefghj", b"abcdXfghi"]
    fingerprints = set()
    for content in contents:
        (path := tmp_path / "data.csv").write_bytes(content)
        fingerprints.add(compute_fingerprint([str(path)]))
    assert len(fingerprints) == len(contents)
