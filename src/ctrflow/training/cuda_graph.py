"""Capture a function as a CUDA graph."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch


def capture_graph(function: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Return a function that replays the kernels of `function`.

    `function` runs twice before the capture, which itself executes nothing. If the capture
    fails, the exception propagates and the device remains usable.
    """
    if device.type != "cuda":
        raise RuntimeError(f"a CUDA graph needs a GPU, and the device is {device.type}")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(stream):
            function()  # Compiles, and initializes libraries for this stream.
            with _forbid_synchronization():  # The usual obstacle, reported with a clearer message.
                function()
            torch.cuda.synchronize()
            torch.cuda.empty_cache()  # The graph allocates from a pool of its own.
            _record_graph(graph, function)
    finally:
        torch.cuda.synchronize()
    # The graph holds only addresses, so the closure keeps the tensors of `function` alive.
    return lambda owner=function: graph.replay()  # type: ignore[misc]


def _record_graph(graph: torch.cuda.CUDAGraph, function: Callable[[], None]) -> None:
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    generator_state, pool = generator.clone_state(), torch.cuda.graph_pool_handle()
    try:
        graph.capture_begin(pool, capture_error_mode="thread_local")
        function()
        graph.capture_end()
    except Exception:
        # PyTorch leaves the stream, the allocator and the generator in capture mode.
        with suppress(RuntimeError):
            graph.capture_end()
        with suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
        generator.graphsafe_set_state(generator_state)
        raise


@contextmanager
def _forbid_synchronization() -> Iterator[None]:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # About the mode being a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
