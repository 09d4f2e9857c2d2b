"""Mixed-precision queries shared by the layers."""

import torch
from torch import Tensor


def get_matmul_dtype(values: Tensor) -> torch.dtype:
    """Return the autocast dtype of the device of `values`, or their dtype if autocast is off."""
    device = values.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else values.dtype
