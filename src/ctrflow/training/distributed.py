"""Collectives for data-parallel training under torchrun. With one process they are no-ops."""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def get_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_local_slice(example_count: int) -> tuple[slice, float]:
    """Return this rank's slice of a batch, and the weight of that slice's mean loss."""
    rank, world_size = get_rank(), get_world_size()
    if example_count < world_size:  # Every rank takes the whole batch.
        return slice(0, example_count), 1 / world_size
    start, stop = example_count * rank // world_size, example_count * (rank + 1) // world_size
    return slice(start, stop), (stop - start) / example_count


def all_reduce_sum(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Sum each of `tensors` over all ranks, in one all-reduce."""
    if get_world_size() == 1:
        return tensors
    buffer = torch.cat([tensor.flatten() for tensor in tensors])
    distributed.all_reduce(buffer)
    pieces = buffer.split([tensor.numel() for tensor in tensors])
    return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


def broadcast_values(values: Sequence[float], device: torch.device) -> list[float]:
    """Broadcast `values` from rank 0, so that all ranks make the same early-stopping decision."""
    local_values = torch.tensor(values, dtype=torch.float64, device=device)
    return all_reduce_sum([local_values * (get_rank() == 0)])[0].tolist()
