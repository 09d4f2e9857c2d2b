"""Failures of `ctrflow.run`. Its successful run is the fixture of test_exported_models."""

import pytest

import ctrflow


def test_failed_run_raises_ctrflow_error_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ctrflow.CtrflowError, match=r"^\S+absent\.csv: no such file$"):
        ctrflow.run("criteo", tmp_path / "absent.csv", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
