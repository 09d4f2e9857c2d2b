"""Run a Python component of a compiled pipeline in a fork of this process."""

import ast
import asyncio
import importlib
import json
import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from kfp.dsl.executor import Executor as KfpExecutor

from ctrflow.errors import CtrflowError, describe_error
from ctrflow.progress import LOGGER
from ctrflow.runners.gc_freeze import freeze_gc
from ctrflow.runners.job import Job, JobError, LogCallback
from ctrflow.runners.resources import ResourceAllocation
from ctrflow.runners.spec_parser import Step


class _MessageType(StrEnum):
    """The messages that a child process sends to its parent."""

    PROGRESS = auto()
    ERROR = auto()
    """An expected failure, whose message is complete without a log."""
    CRASH = auto()
    """An unexpected exception, whose traceback is in the log."""


@dataclass(frozen=True)
class ForkBackend:
    """Runs each job in a child process. The parent process must not have started any thread.

    A job's log in `log_directory` is deleted unless the job crashes.
    """

    log_directory: Path
    preload_step: Callable[[str], object]
    """Imports the modules that the named step loads at run time, such as those of the task."""
    later_steps: Mapping[str, Iterator[Step]] = field(default_factory=dict)
    """By step name, the steps that are preloaded while this process waits for such a job."""

    async def __call__(
        self,
        job: Job,
        allocation: ResourceAllocation,
        output_directory: Path,
        on_log_line: LogCallback,
    ) -> None:
        log_path = self.log_directory / f"{output_directory.name}.log"
        self._preload_imports(job.step)
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        arguments = (job, allocation, output_directory, log_path, sender)
        process = context.Process(target=_run_child, args=arguments)
        event_loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
        error, has_crashed = None, False
        later_steps = self.later_steps.get(job.step.name, iter(()))
        process.start()
        try:
            sender.close()
            event_loop.add_reader(receiver, is_readable.set)
            while True:
                while not receiver.poll():
                    is_readable.clear()
                    if later_step := next(later_steps, None):
                        self._preload_imports(later_step)
                        await asyncio.sleep(0)  # Handles signals.
                    else:
                        await is_readable.wait()
                message_type, text = json.loads(receiver.recv_bytes())
                if message_type == _MessageType.PROGRESS:
                    on_log_line(text)
                else:
                    error, has_crashed = text, message_type == _MessageType.CRASH
        except EOFError:
            process.join()
            if process.exitcode and error is None:
                error, has_crashed = _describe_exit_code(process.exitcode), True
        finally:
            event_loop.remove_reader(receiver)
            receiver.close()
            process.kill()
            process.join()
            if not has_crashed:
                log_path.unlink(missing_ok=True)
        if error:
            raise JobError(f"{error} (log: {log_path})" if has_crashed else error)

    @freeze_gc()
    def _preload_imports(self, step: Step) -> None:
        """Import the modules of `step` in the parent, so that no child process imports them."""
        for node in ast.walk(ast.parse(step.source_code)):
            if isinstance(node, ast.ImportFrom) and node.module:
                importlib.import_module(node.module)
        self.preload_step(step.name)


def _describe_exit_code(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "the process was killed (SIGKILL), possibly because it ran out of memory"
    if exit_code < 0:
        return f"the process was terminated by a signal: {signal.strsignal(-exit_code)}"
    return f"the process exited with status {exit_code}"


def _send_message(sender: Connection, message_type: _MessageType, text: str) -> None:
    sender.send_bytes(json.dumps([message_type, text]).encode())


class _ProgressHandler(logging.Handler):
    """Sends progress records to the parent process."""

    def __init__(self, sender: Connection) -> None:
        super().__init__()
        self.sender = sender

    def emit(self, record: logging.LogRecord) -> None:
        _send_message(self.sender, _MessageType.PROGRESS, record.getMessage())


def _run_child(
    job: Job,
    allocation: ResourceAllocation,
    output_directory: Path,
    log_path: Path,
    sender: Connection,
) -> None:
    LOGGER.handlers = [_ProgressHandler(sender)]
    LOGGER.propagate = False
    LOGGER.setLevel(logging.DEBUG)
    try:
        _reset_signal_handlers()
        _redirect_output(log_path)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        _apply_allocation(allocation)
        _execute_component(job, output_directory)
    except (CtrflowError, OSError) as error:
        _send_message(sender, _MessageType.ERROR, str(error))
    except Exception as error:
        traceback.print_exc()
        _send_message(sender, _MessageType.CRASH, describe_error(error))


def _reset_signal_handlers() -> None:
    """Detach from the parent's event loop, and ignore Ctrl-C, which the parent handles."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _redirect_output(log_path: Path) -> None:
    log_path.parent.mkdir(parents=True, exist_ok=True)
    sys.stdout = sys.stderr = log_path.open("w", buffering=1, encoding="utf-8")
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _apply_allocation(allocation: ResourceAllocation) -> None:
    if allocation.visible_gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = allocation.visible_gpus
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(allocation.thread_count)
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.set_cpu_count(allocation.thread_count)


def _execute_component(job: Job, output_directory: Path) -> None:
    """Call the component through KFP's executor, as the launcher in a pod does."""
    namespace: dict[str, Any] = {}
    exec(compile(job.step.source_code, f"<component {job.step.name}>", "exec"), namespace)
    function = namespace[job.step.function_name]
    executor_input = job.build_executor_input(output_directory)
    KfpExecutor(executor_input, function, artifact_previews=False).execute()
