"""Storage for job outputs: the cache of `ctrflow run`, and the directories of `ctrflow step`."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ctrflow.runners.job import RECORD_FILE, Job, JobError, read_outputs
from ctrflow.runners.spec_parser import NamedValues

IMPLIED_STEPS = {"report": "ensemble", "publish": "refit"}


class OutputStore(Protocol):
    def find_outputs(self, job: Job, cache_key: str) -> NamedValues | None:
        """Return the stored outputs of `job`, or None if it must run."""

    def store_outputs(self, job: Job, cache_key: str, output_directory: Path) -> Path:
        """Move a finished job's `output_directory` into the store, and return its new path."""


@dataclass
class Cache:
    """Stores the outputs of each cacheable job in `directory / cache_key`."""

    directory: Path

    def find_outputs(self, job: Job, cache_key: str) -> NamedValues | None:
        entry = self.directory / cache_key
        if not entry.exists():
            return None
        outputs = read_outputs(entry, cache_key)
        if outputs is None:
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.touch()  # Pruning reads the modification time as the time of last use.
        return outputs

    def store_outputs(self, job: Job, cache_key: str, output_directory: Path) -> Path:
        if not job.step.is_cacheable:
            return output_directory
        entry = self.directory / cache_key
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            output_directory.rename(entry)
        except OSError:
            if not entry.is_dir():  # Otherwise a concurrent run stored the same entry first.
                raise
        return entry


@dataclass
class StepDirectories:
    """Stores outputs in `directory / STEP [/ VARIANT]`. Only `target_step_name` may run.

    So may its IMPLIED_STEPS, so that one sequence of steps suits every recipe.
    """

    directory: Path
    target_step_name: str

    def find_outputs(self, job: Job, cache_key: str) -> NamedValues | None:
        path = self._get_path(job)
        outputs = read_outputs(path, cache_key)
        is_implied = IMPLIED_STEPS.get(self.target_step_name) == job.step.name
        if job.step.name != self.target_step_name and not is_implied:
            if outputs is None:
                state = "out of date" if path.exists() else "missing"
                raise JobError(f"{path} is {state}: run the step {job.step.name} first")
            return outputs
        if path.exists() and not (path / RECORD_FILE).is_file():
            raise JobError(f"{path} was not written by ctrflow; choose another --out")
        return outputs if job.step.is_cacheable else None

    def store_outputs(self, job: Job, cache_key: str, output_directory: Path) -> Path:
        path = self._get_path(job)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():  # Move it to the scratch directory, which is deleted after the run.
            path.rename(output_directory.with_name(f"{output_directory.name}-replaced"))
        return output_directory.rename(path)

    def _get_path(self, job: Job) -> Path:
        return self.directory / job.step.name / (job.id.variant_name or "")
