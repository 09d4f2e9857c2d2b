"""Process a stream in threads, with a bounded number of items in memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """As `map`, but `thread_count` items ahead.

    An error of `items` is raised after the results before it, unlike in `Executor.map`.
    """
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for future in _submit_items(executor, function, items):
            pending.append(future)
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _submit_items[Item, Result](
    executor: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Future[Result]]:
    try:
        for item in items:
            yield executor.submit(function, item)
    except Exception as error:
        failure: Future[Result] = Future()
        failure.set_exception(error)
        yield failure


def prefetch_items[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, none of which is None, while a thread produces the next one."""
    with ThreadPoolExecutor(1) as executor:
        pending = executor.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = executor.submit(next, items, None)
            yield item
