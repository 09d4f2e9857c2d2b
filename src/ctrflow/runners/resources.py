"""Allocate this machine's CPU cores, memory and GPUs to the iterations of a loop."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import NamedTuple, Self

import joblib
import psutil

from ctrflow.errors import InputError
from ctrflow.resource_limits import read_memory_limit

JOB_BASE_BYTES = 1 << 30
BYTES_PER_INPUT_BYTE = 4
"""With JOB_BASE_BYTES, a conservative estimate of a job's memory from its Parquet input size."""
LARGE_WORKING_BYTES = 1 << 28
LARGE_JOB_THREAD_COUNT = 8
"""The threads reserved for a job whose dense linear algebra exceeds LARGE_WORKING_BYTES."""
GPU_JOB_BASE_BYTES = 3 << 30
"""GPU memory for a job's CUDA context and activations, in addition to its host estimate."""
MAX_JOBS_PER_GPU = 4
"""Processes on one GPU overlap their host work, but their kernels are time-sliced."""


class ResourceAllocation(NamedTuple):
    """The resources of one loop iteration, or of one step outside a loop."""

    thread_count: int
    visible_gpus: str | None = None
    """The value of CUDA_VISIBLE_DEVICES."""
    is_gpu_shared: bool = False


@dataclass(frozen=True)
class Machine:
    core_count: int
    memory_bytes: int
    gpu_ids: tuple[str, ...] = ()
    processes_per_job: int = 1
    """Each process needs one GPU and a full memory estimate."""
    gpu_free_bytes: int = 0
    """The minimum free memory over `gpu_ids`. With 0, no GPU is shared."""

    @classmethod
    def from_host(cls, device: str, processes_per_job: int = 1) -> Self:
        """Detect the resources available to this process. `device` is `train.device`."""
        gpu_ids: tuple[str, ...] = ()
        if device == "cuda" or (device == "auto" and shutil.which("nvidia-smi")):
            gpu_ids = _detect_gpu_ids()
        if device == "cuda" and not gpu_ids:
            raise InputError("train.device is cuda, but PyTorch detects no GPU")
        return cls(
            core_count=joblib.cpu_count(only_physical_cores=True),
            memory_bytes=min(psutil.virtual_memory().available, read_memory_limit()),
            gpu_ids=gpu_ids,
            processes_per_job=processes_per_job,
            gpu_free_bytes=_query_free_gpu_bytes(gpu_ids),
        )

    def allocate_resources(
        self, iteration_count: int, input_bytes: int, working_bytes: int = 0
    ) -> list[ResourceAllocation]:
        """Return one allocation for each iteration that may run concurrently.

        Concurrent variants with a few threads each finish sooner than sequential variants with all
        threads. The exception is large dense linear algebra, which scales with the thread count.
        """
        max_slot_count = self._count_slots(input_bytes, working_bytes)
        slot_count = max(min(iteration_count, max_slot_count), 1)
        thread_count = max(self.core_count // slot_count, 1)
        gpu_cycle = self.gpu_ids * MAX_JOBS_PER_GPU
        group_size = self.processes_per_job
        gpu_groups = [
            ",".join(gpu_cycle[slot * group_size : (slot + 1) * group_size])
            for slot in range(slot_count)
        ]
        return [
            ResourceAllocation(
                thread_count,
                visible_gpus=group or None,
                is_gpu_shared=bool(group) and gpu_groups.count(group) > 1,
            )
            for group in gpu_groups
        ]

    def _count_slots(self, input_bytes: int, working_bytes: int) -> int:
        """Return how many jobs fit concurrently in the cores or GPUs, and in memory."""
        job_bytes = JOB_BASE_BYTES + BYTES_PER_INPUT_BYTE * input_bytes + working_bytes
        if not self.gpu_ids:
            is_large = working_bytes > LARGE_WORKING_BYTES
            process_count = self.core_count // (LARGE_JOB_THREAD_COUNT if is_large else 1)
        elif self.processes_per_job > 1:
            process_count = len(self.gpu_ids)
        else:
            gpu_job_bytes = GPU_JOB_BASE_BYTES + job_bytes + 3 * working_bytes
            jobs_per_gpu = min(self.gpu_free_bytes // gpu_job_bytes, MAX_JOBS_PER_GPU)
            shared_count = min(jobs_per_gpu * len(self.gpu_ids), self.core_count)
            process_count = max(shared_count, len(self.gpu_ids))
        return min(process_count, self.memory_bytes // job_bytes) // self.processes_per_job


def _detect_gpu_ids() -> tuple[str, ...]:
    # CUDA must stay uninitialised in a process that forks, so count the devices through NVML.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    import torch

    gpu_count = torch.cuda.device_count()
    if visible_gpus := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return tuple(visible_gpus.split(",")[:gpu_count])
    return tuple(map(str, range(gpu_count)))


def _query_free_gpu_bytes(gpu_ids: tuple[str, ...]) -> int:
    """Return the minimum free memory over `gpu_ids`, or 0 if nvidia-smi cannot report it."""
    if not (gpu_ids and shutil.which("nvidia-smi")):
        return 0
    command = [
        "nvidia-smi",
        f"--id={','.join(gpu_ids)}",
        "--query-gpu=memory.free",
        "--format=csv,noheader,nounits",
    ]
    free_mebibytes = subprocess.run(command, capture_output=True).stdout.split()
    return min((int(value) << 20 if value.isdigit() else 0 for value in free_mebibytes), default=0)
