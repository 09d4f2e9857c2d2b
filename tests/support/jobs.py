"""Jobs and artifacts for the runner's tests."""

from dataclasses import replace

from ctrflow.artifacts.manifest import write_manifest
from ctrflow.config.data import SampleConfig
from ctrflow.runners.job import Job, JobId
from ctrflow.runners.spec_parser import Step

SAMPLE_STEP = Step(
    name="sample",
    parameters={},
    artifacts={},
    image="ctrflow-steps",
    command=[],
    source_code="def sample(): pass",
    function_name="sample",
    output_types={"rows": "system.Dataset"},
    is_cacheable=True,
)


def make_job(parameters=None, artifacts=None, **step_fields):
    step = replace(SAMPLE_STEP, **step_fields)
    return Job(JobId(step.name), step, parameters or {}, artifacts or {})


def write_artifact(directory, content):
    directory.mkdir(parents=True)
    (directory / "data").write_text(content)
    write_manifest(directory, SampleConfig())
    return directory
