"""Linear maps of pairwise products: the operations of the compressed interaction network.

Tensors have the layout (maps, columns), with a column per example and embedding coordinate. The
products are much larger than their factors, so the backward pass recomputes them.
"""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from ctrflow.modules.precision import get_matmul_dtype


class MixedPrecisionWeight(NamedTuple):
    """A matrix that receives gradients, and its copy in the autocast dtype, shared by chunks."""

    master: Tensor
    cast: Tensor

    @classmethod
    def from_matrix(cls, matrix: Tensor) -> Self:
        return cls(matrix, matrix.detach().to(get_matmul_dtype(matrix)))


def compute_bilinear(weight: MixedPrecisionWeight, maps: Tensor, x: Tensor) -> Tensor:
    """`out[h] = sum_ij weight[h, i * len(x) + j] maps[i] x[j]`."""
    output: Tensor = _Bilinear.apply(*weight, maps, x)
    return output


def compute_quadratic(weight: MixedPrecisionWeight, x: Tensor) -> Tensor:
    """`out[h] = sum_ij W[h,i,j] x[i] x[j]`, where `weight` is `pack_pairs(W)`."""
    output: Tensor = _Quadratic.apply(*weight, x)
    return output


def pack_pairs(weight: Tensor) -> Tensor:
    """Convert (maps, m, m) to (maps, pairs), merging the weights of symmetric pairs.

    Pair (s, i) is `x[i] x[(i + s) % m]`, for each shift s <= m / 2.
    """
    field_count = weight.shape[1]
    fields = torch.arange(field_count, device=weight.device)
    shifts = fields[: field_count // 2 + 1, None]
    indices = (fields * field_count + (fields + shifts) % field_count).flatten()
    # The shifts 0 and, for an even m, m / 2 count each of their weights twice.
    scales = (1 - 0.5 * (2 * shifts % field_count == 0)).expand(-1, field_count).flatten()
    return (weight + weight.mT).flatten(1).index_select(1, indices) * scales


def _get_rotations(x: Tensor) -> Tensor:
    """`out[s, i] = x[(i + s) % m]`, as overlapping views of two copies of x."""
    field_count, column_count = x.shape
    shape = (field_count // 2 + 1, field_count, column_count)
    if torch.compiler.is_exporting():  # ONNX has no strides.
        fields = torch.arange(field_count)
        return x[(fields + fields[: shape[0], None]) % field_count]
    return torch.cat([x, x]).as_strided(shape, (column_count, column_count, 1))


class _Quadratic(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, master_weight: Tensor, weight: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(weight, x)
        return weight @ (_get_rotations(x) * x).flatten(0, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        weight, x = ctx.saved_tensors
        rotated = _get_rotations(x)
        shift_count, field_count, column_count = rotated.shape
        weight_gradient = gradient @ (rotated * x).flatten(0, 1).T
        pair_gradient = (weight.T @ gradient).view(rotated.shape)
        if torch.compiler.is_compiling():  # The compiler fuses a gather, and rejects `out=`.
            shifts = torch.arange(shift_count, device=x.device)[:, None]
            first_fields = (torch.arange(field_count, device=x.device) - shifts) % field_count
            terms = pair_gradient * rotated + pair_gradient[shifts, first_fields] * x[first_fields]
            return weight_gradient, None, terms.sum(0)

        # The second factor of pair (s, i) is field i + s. Writing rows of `width + 1` and reading
        # rows of `width` shifts row s right by s; indices beyond the last field then wrap around.
        width = field_count + shift_count
        padded = x.new_empty(shift_count, width + 1, column_count)
        padded[:, field_count:] = 0
        torch.mul(pair_gradient, x, out=padded[:, :field_count])
        skewed = padded.flatten(0, 1)[: shift_count * width].view(shift_count, width, column_count)
        skewed[:, :field_count].addcmul_(pair_gradient, rotated)
        x_gradient = skewed.sum(0)
        x_gradient[:shift_count] += x_gradient[field_count:]
        return weight_gradient, None, x_gradient[:field_count]


class _Bilinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, master_weight: Tensor, weight: Tensor, maps: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(weight, maps, x)
        return weight @ (maps[:, None] * x).flatten(0, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        weight, maps, x = ctx.saved_tensors
        weight_gradient = gradient @ (maps[:, None] * x).flatten(0, 1).T
        pair_gradient = (weight.T @ gradient).view(len(maps), len(x), -1)
        maps_gradient = (pair_gradient * x).sum(1)
        return weight_gradient, None, maps_gradient, pair_gradient.mul_(maps[:, None]).sum(0)
