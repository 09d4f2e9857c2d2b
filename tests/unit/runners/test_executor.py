import json
from unittest.mock import Mock

from ctrflow.pipelines.dag import build_local_pipeline
from ctrflow.runners.cache import Cache
from ctrflow.runners.executor import Executor
from ctrflow.runners.job import JobError, JobId
from ctrflow.runners.resources import Machine
from ctrflow.runners.spec_parser import parse_pipeline
from tests.support.jobs import write_artifact

GB = 1 << 30
ITEMS = {
    name: json.dumps({"name": name, "train": name, "evaluate": name, "failed_run_id": ""})
    for name in ("large", "broken", "small")
}


def test_variant_that_fails_on_a_shared_gpu_is_retried_unshared(tmp_path):
    attempts, reported_evaluations = [], []

    async def run_job(job, allocation, output_directory, on_log_line):
        name = job.id.variant_name
        if job.step.name == "train":
            attempts.append((name, allocation.is_gpu_shared))
        if job.step.name == "report":
            reported_evaluations.extend(job.artifacts["evaluations"])
        if name == "broken" or (name == "large" and allocation.is_gpu_shared):
            raise JobError("out of memory")
        output_directory.mkdir()
        for output_name in job.step.output_types:
            write_artifact(output_directory / output_name, str(name))
        values = dict.fromkeys(["run_id", "source", "sample", "split", "preprocess"], "")
        output = {"parameterValues": values | {"Output": list(ITEMS.values())}}
        (output_directory / "executor_output.json").write_text(json.dumps(output))

    machine, listener = Machine(4, 64 * GB, ("0",), gpu_free_bytes=80 * GB), Mock()
    executor = Executor(Cache(tmp_path / "cache"), run_job, "1", machine, tmp_path, listener)
    executor.run_nodes(parse_pipeline(build_local_pipeline()), {"recipe": "{}"})

    shared_attempts = [("large", True), ("broken", True), ("small", True)]
    assert attempts == [*shared_attempts, ("large", False), ("broken", False)]
    assert [(path / "data").read_text() for path in reported_evaluations] == ["large", "small"]
    failed_job_id = JobId("train", ITEMS["broken"], "broken")
    assert executor.errors == {failed_job_id: "out of memory"}
    listener.on_job_failure.assert_called_once_with(failed_job_id, "out of memory")
