"""Time a peer's bare training step on prepared tensors, without its data loader."""

import itertools
import sys
from collections.abc import Callable

from benchmarks import workload
from benchmarks.peer_models import PEERS, Settings


def create_peer_step(model: str, library: str, device: str) -> Callable[[], None]:
    settings = Settings(workload.Shape(), workload.BATCH_SIZE, device=device)
    peer = PEERS[library](model, workload.get_field_sizes(), settings)
    columns = (array.split(workload.BATCH_SIZE) for array in workload.generate_bucketed(50, device))
    batches = itertools.cycle(zip(*columns, strict=True))
    return lambda: peer.step(*next(batches))


if __name__ == "__main__":
    workload.serve_measurements(create_peer_step(*sys.argv[1:], "cpu"))
