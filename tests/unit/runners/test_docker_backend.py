"""DockerBackend with a mock Docker client. tests/integration/test_docker.py uses a real engine."""

import asyncio
import json
from unittest.mock import Mock

import pytest

from ctrflow.runners import docker_backend
from ctrflow.runners.job import JobError
from ctrflow.runners.resources import ResourceAllocation
from tests.support.jobs import make_job


@pytest.fixture
def client(monkeypatch):
    client = Mock()
    monkeypatch.setattr(docker_backend, "from_env", lambda: client)
    return client


def run_job(client, directory, exit_status, output):
    container = client.containers.create.return_value
    container.logs.return_value = output.encode().splitlines(keepends=True)
    container.wait.return_value = {"StatusCode": exit_status}
    backend = docker_backend.DockerBackend(["ctrflow-steps"], [], directory)
    job = make_job({"config": "{}"}, name="train", command=["run", "{{$}}"])
    lines = []
    asyncio.run(backend(job, ResourceAllocation(3, "1,2"), directory / "train-0", lines.append))
    return lines


def test_container_gets_the_executor_input_environment_and_gpus(client, tmp_path, monkeypatch):
    monkeypatch.setenv("CTRFLOW_CHECKPOINT_SECONDS", "7")
    assert run_job(client, tmp_path, 0, "first\nsecond\n") == ["first\n", "second\n"]
    (_, (_, executor_input)), options = client.containers.create.call_args
    assert json.loads(executor_input)["inputs"]["parameterValues"] == {"config": "{}"}
    assert options["environment"]["CTRFLOW_CHECKPOINT_SECONDS"] == "7"
    assert options["environment"]["OMP_NUM_THREADS"] == "3"
    assert "PATH" not in options["environment"]
    assert options["device_requests"][0].device_ids == ["1", "2"]
    client.containers.create.return_value.remove.assert_called_once_with(force=True)


@pytest.mark.parametrize(
    ("exit_status", "output", "message", "has_log"),
    [
        (1, "Traceback\nctrflow.errors.InputError: bad row\n", r"^bad row$", False),
        (1, "Traceback\nKeyError: 3\n", r"exited with status 1: KeyError: 3 \(log: ", True),
        (137, "", "^the container was killed", True),
    ],
)
def test_failed_container_raises_one_line(client, tmp_path, exit_status, output, message, has_log):
    with pytest.raises(JobError, match=message):
        run_job(client, tmp_path, exit_status, output)
    assert (tmp_path / "train-0.log").exists() == has_log
