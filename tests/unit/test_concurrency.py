import pyarrow as pa
import pytest

from ctrflow import resource_limits
from ctrflow.concurrency import map_in_threads


def test_error_of_the_items_follows_the_earlier_results():
    results = []
    with pytest.raises(ZeroDivisionError):
        for result in map_in_threads(str, (6 // divisor for divisor in (3, 2, 1, 0)), 8):
            results.append(result)
    assert results == ["2", "3", "6"]


@pytest.mark.parametrize(
    ("core_count", "quota", "memory_gigabytes", "expected"),
    [(16, 64, 128, 16), (64, 6, 128, 6), (16, 16, 8, 4), (16, 16, 1, 1)],
)
def test_thread_count_follows_cores_quota_and_memory(
    monkeypatch, core_count, quota, memory_gigabytes, expected
):
    monkeypatch.setattr(pa, "cpu_count", lambda: core_count)
    monkeypatch.setattr("joblib.cpu_count", lambda: quota)
    monkeypatch.setattr(resource_limits, "read_memory_limit", lambda: memory_gigabytes << 30)
    assert resource_limits.count_threads(1 << 30) == expected
