"""Lock a directory that runs share, clean up after killed runs, and inspect and prune the cache."""

import fcntl
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from ctrflow.environment import (
    CACHE_DIRECTORY,
    CHECKPOINTS_DIRECTORY,
    INPUTS_DIRECTORY,
    LOGS_DIRECTORY,
    MLFLOW_ARTIFACTS_DIRECTORY,
    MLFLOW_DATABASE,
)
from ctrflow.errors import InputError

LOCK_FILE = ".ctrflow-lock"
SCRATCH_PREFIX = ".work-"
MARKER_PREFIX = ".unfinished-"
KEY_PATTERN = "[0-9a-f]{32}"
SCRATCH_PATTERN = re.escape(SCRATCH_PREFIX) + KEY_PATTERN
MARKER_PATTERN = re.escape(MARKER_PREFIX) + KEY_PATTERN
PRUNABLE_PATTERNS = {
    CACHE_DIRECTORY: KEY_PATTERN,
    CHECKPOINTS_DIRECTORY: KEY_PATTERN,
    INPUTS_DIRECTORY: r"rows-[0-9a-f]{16}\.parquet",
    LOGS_DIRECTORY: r"[a-z_-]+-[0-9a-f]{12}\.log",
}
"""The names that ctrflow creates in each directory. Entries with other names are never deleted."""
SECONDS_PER_DAY = 24 * 3600


class Workspace(NamedTuple):
    directory: Path
    scratch_directory: Path
    abandoned_run_keys: list[str]
    """The keys of earlier runs whose MLflow runs may still have the status RUNNING."""

    def get_marker_path(self, run_key: str) -> Path:
        """Return the path of a file that exists until the run `run_key` is terminated in MLflow."""
        return self.directory / f"{MARKER_PREFIX}{run_key}"


class DiskUsage(NamedTuple):
    entry_count: int
    size_bytes: int


@contextmanager
def open_workspace(directory: Path) -> Iterator[Workspace]:
    """Take a shared lock on `directory`, and create a temporary scratch directory in it.

    If no other run holds the lock, first delete stale scratch directories.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / LOCK_FILE).open("a+") as lock_file:
        abandoned_run_keys = []
        if _try_exclusive_lock(lock_file):
            _delete_paths(_find_entries(directory, SCRATCH_PATTERN))
            markers = _find_entries(directory, MARKER_PATTERN)
            abandoned_run_keys = [marker.name.removeprefix(MARKER_PREFIX) for marker in markers]
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        scratch_directory = directory / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"
        scratch_directory.mkdir()
        try:
            yield Workspace(directory, scratch_directory, abandoned_run_keys)
        finally:
            _delete_paths([scratch_directory])


def measure_cache_usage(home: Path) -> dict[str, DiskUsage]:
    """Return the disk usage of each prunable directory in `home`, by name."""
    return {
        name: _measure_usage(_find_entries(home / name, pattern))
        for name, pattern in PRUNABLE_PATTERNS.items()
    }


def measure_mlflow_bytes(home: Path) -> int:
    """Return the size of the embedded MLflow store in `home`."""
    return _measure_usage([home / MLFLOW_DATABASE, home / MLFLOW_ARTIFACTS_DIRECTORY]).size_bytes


def prune_cache(home: Path, min_age_days: float) -> DiskUsage:
    """Delete the entries that no run has used for `min_age_days`, and return their disk usage."""
    with (home / LOCK_FILE).open("a+") as lock_file:
        if not _try_exclusive_lock(lock_file):
            raise InputError(f"a run is using {home}; prune after it has finished")
        cutoff_time = time.time() - min_age_days * SECONDS_PER_DAY
        stale_entries = [
            entry
            for name, pattern in PRUNABLE_PATTERNS.items()
            for entry in _find_entries(home / name, pattern)
            if entry.stat().st_mtime <= cutoff_time
        ]
        stale_entries += _find_entries(home, SCRATCH_PATTERN)
        usage = _measure_usage(stale_entries)
        _delete_paths(stale_entries)
    return usage


def _try_exclusive_lock(lock_file: IO[str]) -> bool:
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _find_entries(directory: Path, pattern: str) -> list[Path]:
    return [path for path in directory.glob("*") if re.fullmatch(pattern, path.name)]


def _measure_usage(entries: Sequence[Path]) -> DiskUsage:
    paths = (path for entry in entries for path in (entry, *entry.rglob("*")))
    return DiskUsage(len(entries), sum(path.stat().st_size for path in paths if path.is_file()))


def _delete_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
