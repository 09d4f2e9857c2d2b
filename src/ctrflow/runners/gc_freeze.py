"""Import large libraries without garbage collection passes over the objects that they create."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def freeze_gc() -> Iterator[None]:
    """Disable garbage collection in the block, then move all objects to the permanent generation.

    Later collections skip those objects, including collections in forked processes and at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
