"""Run a training function in several processes, one per GPU, through torchrun."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import distributed

from ctrflow.config.training import TrainConfig, ValidationRecord
from ctrflow.errors import CtrflowError, InputError
from ctrflow.progress import LOGGER, parse_progress, report_progress
from ctrflow.training.device import select_hardware

VALIDATION_PREFIX, ERROR_PREFIX = "ctrflow validation: ", "ctrflow error: "
"""Mark the lines of a worker's output that the launcher parses."""
RENDEZVOUS_VARIABLE = "CTRFLOW_RENDEZVOUS_FILE"
LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
MAX_LOG_LINES = 200

type ValidationCallback = Callable[[ValidationRecord], None]


def launch_workers(
    module: str,
    arguments: Sequence[str],
    process_count: int,
    config: TrainConfig,
    on_validation: ValidationCallback,
) -> None:
    """Run `python -m module arguments` in each process. `module` calls `join_process_group`."""
    uses_gpus = select_hardware(config).device.type == "cuda"
    if uses_gpus and process_count > (gpu_count := torch.cuda.device_count()):
        raise InputError(
            f"train.processes={process_count} exceeds the number of visible GPUs ({gpu_count})"
        )
    with tempfile.TemporaryDirectory() as scratch_directory:
        # The rendezvous uses files, because torchrun's TCP store listens on every interface.
        environment = os.environ | {
            RENDEZVOUS_VARIABLE: f"{scratch_directory}/workers",
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            "GLOO_SOCKET_IFNAME": LOOPBACK_INTERFACE,
            "NCCL_SOCKET_IFNAME": LOOPBACK_INTERFACE,
            "OMP_NUM_THREADS": str(max(torch.get_num_threads() // process_count, 1)),
        }
        command = [
            *(sys.executable, "-P", "-m", "torch.distributed.run"),
            f"--nproc-per-node={process_count}",
            *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
            f"--rdzv-endpoint={scratch_directory}/agent",
            f"--log-dir={scratch_directory}",
            *("--no-python", sys.executable, "-P", "-m", module, *arguments),
        ]
        with subprocess.Popen(
            command,
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as torchrun:
            errors, log_lines = _relay_output(torchrun.stdout or (), on_validation)
    if errors:
        raise CtrflowError(errors[0])
    if torchrun.returncode:
        sys.stderr.writelines(log_lines)
        raise RuntimeError(f"torchrun exited with status {torchrun.returncode}")


@contextmanager
def join_process_group(config: TrainConfig) -> Iterator[ValidationCallback]:
    """Initialize a worker, and yield the callback that sends validations to the launcher."""
    threading.Thread(target=_exit_with_launcher, daemon=True).start()
    try:
        rank, uses_gpus = int(os.environ["RANK"]), select_hardware(config).device.type == "cuda"
        if uses_gpus:
            torch.cuda.set_device(rank)
        distributed.init_process_group(
            "nccl" if uses_gpus else "gloo",
            init_method=f"file://{os.environ[RENDEZVOUS_VARIABLE]}",
            rank=rank,
            world_size=int(os.environ["WORLD_SIZE"]),
        )
        if rank == 0:
            LOGGER.addHandler(logging.StreamHandler(sys.stdout))
            LOGGER.setLevel(logging.DEBUG)
        yield lambda record: print(VALIDATION_PREFIX + record.model_dump_json(), flush=True)
        distributed.destroy_process_group()
    except (CtrflowError, OSError) as error:
        sys.exit(f"{ERROR_PREFIX}{error}")


def _relay_output(
    lines: Iterable[str], on_validation: ValidationCallback
) -> tuple[list[str], deque[str]]:
    """Forward validations and progress. Return the error messages, and the last other lines."""
    errors, log_lines = [], deque[str](maxlen=MAX_LOG_LINES)
    for line in lines:
        if line.startswith(VALIDATION_PREFIX):
            on_validation(
                ValidationRecord.model_validate_json(line.removeprefix(VALIDATION_PREFIX))
            )
        elif line.startswith(ERROR_PREFIX):
            errors.append(line.removeprefix(ERROR_PREFIX).strip())
        elif progress := parse_progress(line):
            report_progress(*progress)
        else:
            log_lines.append(line)
    return errors, log_lines


def _exit_with_launcher() -> None:
    os.read(0, 1)  # The launcher writes nothing, so this returns when it closes the pipe.
    os._exit(1)
