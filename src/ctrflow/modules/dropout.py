"""Dropout that draws one random byte per element."""

import torch
from torch import Tensor, nn


class ByteDropout(nn.Module):
    """Inverted dropout: `y = x * mask / (1 - p)`, where `p` is rounded to a multiple of 1/256.

    On a CPU, the random numbers of `nn.Dropout` cost more than the linear layer before it.

    Paper: Srivastava et al., "Dropout", 2014.

    Shapes: any; the output has the shape of the input.
    """

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.threshold = round(probability * 256)  # A random byte below it drops its element.

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.threshold):
            return values
        if not values.is_cpu:  # One fused kernel, which a CUDA graph and the compiler support.
            return nn.functional.dropout(values, self.threshold / 256)
        word_count = -(-values.numel() // 8)
        words = torch.empty(word_count, dtype=torch.int64, device=values.device)
        random_bytes = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        mask = random_bytes.clamp_(self.threshold - 1, self.threshold).sub_(self.threshold - 1)
        return values * mask.view(values.shape).to(values.dtype).mul_(256 / (256 - self.threshold))
