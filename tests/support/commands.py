"""Run the command line in a fork of a process that has already imported the libraries."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

CTRFLOW_EXECUTABLE = str(Path(sys.executable).with_name("ctrflow"))
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["tests.support.warm"])
CONDITION_TIMEOUT_SECONDS = 120
EXIT_TIMEOUT_SECONDS = 1800
OUTPUT_FILES = {1: "stdout", 2: "stderr"}


def build_environment(variables):
    """Return this process's environment without the developer's settings, plus `variables`."""
    excluded_prefixes = ("MLFLOW_", "CTRFLOW_", "FORCE_COLOR")
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    }
    # A fixed core count gives the same resource allocations on every machine.
    return inherited | {"LOKY_MAX_CPU_COUNT": "2", "MLFLOW_DISABLE_TELEMETRY": "true"} | variables


class Command:
    """A running `ctrflow` command. It leads a new process group, as a shell's job does."""

    def __init__(self, working_directory, *arguments, max_file_bytes=None, **variables):
        self.arguments = list(map(str, arguments))
        self.output_directory = tempfile.TemporaryDirectory()
        self.process = FORK_SERVER.Process(
            target=_run_main,
            args=(
                working_directory,
                self.arguments,
                build_environment(variables),
                self.output_directory.name,
                max_file_bytes,
            ),
        )
        self.process.start()
        self.pid = self.process.pid

    def wait_until(self, condition, poll_interval=0.05):
        deadline = time.monotonic() + CONDITION_TIMEOUT_SECONDS
        while not condition():
            if not self.process.is_alive() or time.monotonic() > deadline:
                self.process.kill()
                pytest.fail(f"the command exited or timed out first: {self.wait_for_exit()}")
            time.sleep(poll_interval)
        return self

    def send_signal(self, signal_number):
        os.killpg(self.pid, signal_number)
        return self.wait_for_exit()

    def wait_for_exit(self):
        self.process.join(EXIT_TIMEOUT_SECONDS)
        with self.output_directory as directory:
            stdout, stderr = (Path(directory, name).read_text() for name in OUTPUT_FILES.values())
        return subprocess.CompletedProcess(self.arguments, self.process.exitcode, stdout, stderr)


def run_ctrflow(working_directory, *arguments, **variables):
    return Command(working_directory, *arguments, **variables).wait_for_exit()


def run_installed_ctrflow(working_directory, *arguments, **variables):
    """Run the installed executable in a new interpreter."""
    return subprocess.run(
        [CTRFLOW_EXECUTABLE, *map(str, arguments)],
        cwd=working_directory,
        env=build_environment(variables),
        capture_output=True,
        text=True,
        check=False,
    )


def _run_main(working_directory, arguments, variables, output_directory, max_file_bytes):
    from ctrflow.cli.app import main

    os.setsid()
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, name in OUTPUT_FILES.items():
        os.dup2(os.open(Path(output_directory, name), os.O_WRONLY | os.O_CREAT), descriptor)
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    sys.argv = ["ctrflow", *arguments]
    main()
