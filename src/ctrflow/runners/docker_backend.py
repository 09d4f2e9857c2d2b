"""Run a step in its container image, with the same command as on a cluster."""

import asyncio
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker import from_env
from docker.errors import DockerException, ImageNotFound
from docker.types import DeviceRequest, Mount

from ctrflow.config.cluster import MULTI_GPU_SHARED_MEMORY_GIB
from ctrflow.environment import get_home_directory
from ctrflow.errors import CtrflowError
from ctrflow.runners.job import Job, JobError, LogCallback
from ctrflow.runners.resources import ResourceAllocation

FORWARDED_VARIABLE_PREFIXES = (
    "AWS_",
    "CTRFLOW_",
    "GOOGLE_",
    "MLFLOW_",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
)
CREDENTIAL_FILE_VARIABLES = (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "MLFLOW_TRACKING_SERVER_CERT_PATH",
)
EXECUTOR_INPUT_PLACEHOLDER = "{{$}}"
CTRFLOW_EXCEPTION_PATTERN = re.compile(r"ctrflow\.[\w.]+Error: (?P<message>.*)")
"""Matches the last line of a traceback whose exception class is defined in ctrflow."""
SIGKILL_EXIT_STATUS = 137
MAX_ERROR_LENGTH = 300


class DockerBackend:
    """Runs each job in a container that mounts CTRFLOW_HOME and the inputs at their host paths."""

    def __init__(
        self, image_names: Iterable[str], input_paths: Iterable[Path], log_directory: Path
    ) -> None:
        self.log_directory = log_directory
        try:
            self.client = from_env()
            self.image_ids = [self._get_image_id(name) for name in sorted(set(image_names))]
        except DockerException as error:
            raise CtrflowError(f"cannot connect to Docker: {error}") from error
        home = get_home_directory()
        credential_paths = [Path(os.environ.get(name, "")) for name in CREDENTIAL_FILE_VARIABLES]
        self.mounts = [Mount(str(home), str(home.resolve()), type="bind")]
        self.mounts += [
            Mount(str(path.absolute()), str(path.resolve()), type="bind", read_only=True)
            for path in (*input_paths, *credential_paths)
            if path.is_file()
        ]

    async def __call__(
        self,
        job: Job,
        allocation: ResourceAllocation,
        output_directory: Path,
        on_log_line: LogCallback,
    ) -> None:
        event_loop, container = asyncio.get_running_loop(), None
        try:
            container = self._create_container(job, allocation, output_directory)
            exit_status, output = await asyncio.to_thread(
                _run_container,
                container,
                lambda line: event_loop.call_soon_threadsafe(on_log_line, line),
            )
        except (DockerException, OSError) as error:
            raise JobError(f"Docker could not run step {job.step.name}: {error}") from error
        finally:
            if container:
                with suppress(DockerException, OSError):
                    container.remove(force=True)
        if exit_status:
            log_path = self.log_directory / f"{output_directory.name}.log"
            raise JobError(_describe_failure(exit_status, output, log_path))

    def _get_image_id(self, name: str) -> str:
        try:
            return str(self.client.images.get(name).id)
        except ImageNotFound as error:
            raise CtrflowError(f"image {name} not found: build it with `make images`") from error

    def _create_container(
        self, job: Job, allocation: ResourceAllocation, output_directory: Path
    ) -> Any:
        executor_input = json.dumps(job.build_executor_input(output_directory))
        command = [
            executor_input if argument == EXECUTOR_INPUT_PLACEHOLDER else argument
            for argument in job.step.command
        ]
        environment = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(FORWARDED_VARIABLE_PREFIXES)
        }
        environment["CTRFLOW_HOME"] = str(get_home_directory())
        environment["OMP_NUM_THREADS"] = str(allocation.thread_count)
        device_requests = None
        if allocation.visible_gpus and job.step.name == "train":
            gpu_ids = allocation.visible_gpus.split(",")
            device_requests = [DeviceRequest(device_ids=gpu_ids, capabilities=[["gpu"]])]
        return self.client.containers.create(
            job.step.image,
            command,
            environment=environment,
            mounts=self.mounts,
            user=f"{os.getuid()}:{os.getgid()}",
            network_mode="host",  # 127.0.0.1 in a URL must refer to the host.
            device_requests=device_requests,
            shm_size=f"{MULTI_GPU_SHARED_MEMORY_GIB}g",
            labels={"ctrflow.step": job.step.name},
        )


def _run_container(container: Any, on_log_line: Callable[[str], object]) -> tuple[int, str]:
    """Start `container`, stream its log, and return its exit status and complete output."""
    container.start()
    lines = []
    for chunk in container.logs(stream=True, follow=True):
        line = chunk.decode(errors="replace")
        lines.append(line)
        on_log_line(line)
    return container.wait()["StatusCode"], "".join(lines)


def _describe_failure(exit_status: int, output: str, log_path: Path) -> str:
    """Return the message of a ctrflow exception. For any other failure, also write the log."""
    last_line = (output.strip().splitlines() or [""])[-1]
    if match := CTRFLOW_EXCEPTION_PATTERN.match(last_line):
        return match["message"]
    log_path.parent.mkdir(parents=True, exist_ok=True)
    log_path.write_text(output, encoding="utf-8")
    if exit_status == SIGKILL_EXIT_STATUS:
        cause = "the container was killed (SIGKILL), possibly because it ran out of memory"
    else:
        cause = f"the container exited with status {exit_status}: {last_line[:MAX_ERROR_LENGTH]}"
    return f"{cause} (log: {log_path})"
