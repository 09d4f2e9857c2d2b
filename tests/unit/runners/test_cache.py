from ctrflow.runners.cache import Cache
from tests.support.jobs import make_job, write_artifact


def test_corrupt_entry_is_a_cache_miss_and_is_deleted(tmp_path):
    cache, job, output_directory = Cache(tmp_path / "cache"), make_job(), tmp_path / "output"
    write_artifact(output_directory / "rows", "content")
    (output_directory / "executor_output.json").write_text('{"parameterValues": {"count": 3}}')
    job.write_record(output_directory, "key")
    entry = cache.store_outputs(job, "key", output_directory)
    assert cache.find_outputs(job, "key") == {"rows": entry / "rows", "count": 3}
    (entry / "rows" / "data").write_text("Content")
    assert cache.find_outputs(job, "key") is None
    assert not entry.exists()
