"""The host memory and the threads that this process may use."""

import ctypes
import os
import platform
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import joblib
import pyarrow as pa

CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
THREAD_MEMORY_FRACTION = 0.5
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
"""Parameters of glibc's `mallopt`."""


def count_threads(bytes_per_thread: int = 1) -> int:
    """Return how many threads fit in the CPU quota, in Arrow's thread count and in memory."""
    memory_count = int(THREAD_MEMORY_FRACTION * read_memory_limit() / max(bytes_per_thread, 1))
    return max(min(int(pa.cpu_count()), int(joblib.cpu_count()), memory_count), 1)


def configure_allocator() -> None:
    """Make glibc retain freed memory, so that each batch reuses the previous batch's buffers.

    By default it returns them to the kernel, and the page faults can take a third of the time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(M_MMAP_MAX, 0)


def read_memory_limit() -> int:
    """Return the smallest of the physical memory and the limits of all enclosing cgroups."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [path.read_text().strip() for path in _list_limit_files() if os.access(path, os.R_OK)]
    return min([physical_bytes, *(int(limit) for limit in limits if limit.isdigit())])


def _list_limit_files() -> Iterator[Path]:
    """A container mounts its own cgroup as the root; systemd and Slurm use a nested one."""
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        cgroup = PurePosixPath(path.lstrip("/"))
        for directory in (cgroup, *cgroup.parents):
            if not controllers:  # cgroup v2
                yield CGROUP_ROOT / directory / "memory.max"
            elif "memory" in controllers.split(","):
                yield CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes"
