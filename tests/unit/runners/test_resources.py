"""How cores, memory and GPUs are allocated to concurrent jobs."""

import pytest

from ctrflow import resource_limits
from ctrflow.runners.resources import Machine
from ctrflow.runners.resources import ResourceAllocation as Allocation

GB = 1 << 30


@pytest.mark.parametrize(
    ("machine", "iteration_count", "input_bytes", "expected"),
    [
        (Machine(2, 16 * GB), 7, 0, [Allocation(1)] * 2),
        (Machine(2, 16 * GB), 1, 0, [Allocation(2)]),
        (Machine(64, 256 * GB), 7, 0, [Allocation(9)] * 7),
        (Machine(16, 32 * GB), 7, 3 * GB, [Allocation(8)] * 2),
        (Machine(16, GB // 2), 7, 0, [Allocation(16)]),
        (Machine(16, 64 * GB, ("2", "5")), 7, 0, [Allocation(8, "2"), Allocation(8, "5")]),
        (
            Machine(16, 64 * GB, tuple("01234"), 2),
            7,
            0,
            [Allocation(8, "0,1"), Allocation(8, "2,3")],
        ),
        (Machine(16, 64 * GB, ("0",), 1, 80 * GB), 7, 0, [Allocation(4, "0", True)] * 4),
        (Machine(2, 64 * GB, ("0",), 1, 80 * GB), 7, 0, [Allocation(1, "0", True)] * 2),
        (Machine(16, 64 * GB, ("0",), 1, 9 * GB), 7, 0, [Allocation(8, "0", True)] * 2),
        (Machine(16, 64 * GB, ("0",), 1, 24 * GB), 7, 3 * GB, [Allocation(16, "0")]),
        (Machine(16, 64 * GB, ("0", "1"), 2, 80 * GB), 7, 0, [Allocation(16, "0,1")]),
        (
            Machine(12, 64 * GB, ("0", "1"), 1, 80 * GB),
            3,
            0,
            [Allocation(4, "0", True), Allocation(4, "1"), Allocation(4, "0", True)],
        ),
    ],
)
def test_allocations_fit_the_machine(machine, iteration_count, input_bytes, expected):
    assert machine.allocate_resources(iteration_count, input_bytes) == expected


@pytest.mark.parametrize(
    ("machine", "working_bytes", "expected"),
    [
        (Machine(2, 16 * GB), 2 * GB, [Allocation(2)]),
        (Machine(64, 64 * GB), 25 * GB, [Allocation(32)] * 2),
    ],
)
def test_large_dense_jobs_get_more_threads_and_memory(machine, working_bytes, expected):
    assert machine.allocate_resources(3, 0, working_bytes) == expected


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/", "memory.max"),
        ("0::/user.slice/job", "user.slice/memory.max"),
        ("4:cpu,memory:/docker/abc\n0::/", "memory/memory.limit_in_bytes"),
        ("4:memory:/slurm/job\n0::/", "memory/slurm/job/memory.limit_in_bytes"),
    ],
)
def test_machine_respects_cgroup_memory_limit(tmp_path, monkeypatch, membership, limit_file):
    files = {"cgroup": membership, "user.slice/job/memory.max": "max", limit_file: "50000000"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(resource_limits, "CGROUP_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(resource_limits, "CGROUP_ROOT", tmp_path)
    machine = Machine.from_host("cpu")
    assert machine.memory_bytes == 50_000_000
    assert len(machine.allocate_resources(8, 0)) == 1
