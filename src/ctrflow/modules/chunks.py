"""Split a batch into chunks that bound a layer's memory."""

import torch
from torch import Tensor


def split_batch(values: Tensor, chunk_size: int) -> tuple[Tensor, ...]:
    """An exported graph takes any batch size, and so cannot have a number of chunks."""
    return (values,) if torch.compiler.is_exporting() else values.split(chunk_size)
