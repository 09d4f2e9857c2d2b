"""Score one batch on each core, because most of the work on a batch is single-threaded."""

from collections.abc import Callable, Generator, Iterable
from itertools import chain, islice

import torch

from ctrflow.concurrency import map_in_threads

MAX_THREAD_COUNT = 16


def map_batches[Batch, Result](
    function: Callable[[Batch], Result], batches: Iterable[Batch]
) -> Generator[Result]:
    """As `map`. From the second batch until it is closed, PyTorch is limited to one thread."""
    batches, thread_count = iter(batches), torch.get_num_threads()
    yield from map(function, islice(batches, 1 if thread_count > 1 else None))
    if second_batch := list(islice(batches, 1)):
        torch.set_num_threads(1)
        try:
            remaining = chain(second_batch, batches)
            yield from map_in_threads(function, remaining, min(thread_count, MAX_THREAD_COUNT))
        finally:
            torch.set_num_threads(thread_count)
