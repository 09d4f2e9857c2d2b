"""A linear layer that selects the faster CPU backend for a large float32 matrix product."""

import torch
from torch import Tensor, nn

from ctrflow.modules.precision import get_matmul_dtype

MIN_CONVOLUTION_MULTIPLICATIONS = 1 << 27
"""Below this count, reordering the operands costs as much as the convolution saves."""
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
"""Without AVX-512 the convolution is no faster, and its weight gradient is three times slower."""


class Linear(nn.Linear):
    """`y = W x + b`, computed as a 1x1 convolution where that is faster.

    PyTorch runs matrix products in MKL, which is slow on AMD CPUs, and convolutions in oneDNN.

    Shapes: (batch_size, in_features) -> (batch_size, out_features).
    """

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return super().forward(input)
        is_large = len(input) * self.weight.numel() >= MIN_CONVOLUTION_MULTIPLICATIONS
        if not (
            HAS_AVX512 and is_large and input.is_cpu and get_matmul_dtype(input) == torch.float32
        ):
            return super().forward(input)
        image = input[None, :, None].permute(0, 3, 1, 2)  # One pixel per example, channels last.
        output = torch.conv2d(image, self.weight[:, :, None, None], self.bias)
        return output.permute(0, 2, 3, 1).flatten(0, 2)
