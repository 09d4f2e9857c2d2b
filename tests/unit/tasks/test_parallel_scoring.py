import threading

import pytest
import torch

from ctrflow.tasks.parallel_scoring import map_batches


@pytest.fixture(autouse=True)
def two_torch_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.parametrize("batch_count", [0, 1, 2, 20])
def test_only_the_first_batch_runs_in_the_calling_thread(batch_count):
    caller = threading.get_ident()
    results = map_batches(lambda x: (x, threading.get_ident() == caller), range(batch_count))
    assert list(results) == [(index, index == 0) for index in range(batch_count)]
    assert torch.get_num_threads() == 2


def test_error_restores_the_thread_count():
    with pytest.raises(ZeroDivisionError):
        list(map_batches(lambda x: 1 / x, [1, 2, 0, 3]))
    assert torch.get_num_threads() == 2
