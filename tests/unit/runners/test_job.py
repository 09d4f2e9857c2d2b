import pytest

from ctrflow.runners.job import JobError
from tests.support.jobs import make_job, write_artifact


def test_cache_key_covers_code_parameters_and_content_but_not_paths(tmp_path):
    original = write_artifact(tmp_path / "original", "x")
    moved = write_artifact(tmp_path / "moved", "x")
    edited = write_artifact(tmp_path / "edited", "y")

    def compute_key(code_version="1", source_code="f", config="{}", rows=original):
        job = make_job({"config": config}, {"rows": rows}, source_code=source_code)
        return job.compute_cache_key(code_version)

    assert compute_key() == compute_key(rows=moved)
    changes = [{}, {"code_version": "2"}, {"source_code": "g"}, {"config": "[]"}, {"rows": edited}]
    assert len({compute_key(**change) for change in changes}) == len(changes)


def test_job_without_an_output_manifest_fails(tmp_path):
    (tmp_path / "executor_output.json").write_text("{}")
    with pytest.raises(JobError, match="step sample did not write its outputs"):
        make_job().write_record(tmp_path, "key")
