# mypy: disable-error-code="import-untyped, untyped-decorator, no-untyped-def"
"""`relu(softmax(scale Q K') V + R)` as one Triton kernel in each direction, for compiled steps.

Library attention kernels tile long sequences, and waste most of a tile on a few dozen fields.
Here a program holds one head of one example in registers, so attention weights are never stored.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

MIN_BLOCK_SIZE = 16
"""The smallest operand of `tl.dot`."""


@torch.library.custom_op("ctrflow::attention", mutates_args=())
def compute_attention(projections: Tensor, scale: float) -> Tensor:
    """Map Q, K, V and R, (examples, fields, heads, 4, size), to (examples, fields, heads, size)."""
    output = _allocate_output(projections)
    _launch_kernel(_run_forward, projections, output, scale=scale)
    return output


@torch.library.custom_op("ctrflow::attention_gradient", mutates_args=())
def _compute_gradient(
    projections: Tensor, output: Tensor, output_gradient: Tensor, scale: float
) -> Tensor:
    gradient = _allocate_gradient(projections)
    _launch_kernel(_run_backward, projections, output, output_gradient, gradient, scale=scale)
    return gradient


def _allocate_output(projections: Tensor, *_: object) -> Tensor:
    return projections.new_empty(*projections.shape[:3], projections.shape[4])


def _allocate_gradient(projections: Tensor, *_: object) -> Tensor:
    return projections.new_empty(projections.shape)


def _save_context(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
    projections, ctx.scale = inputs
    ctx.save_for_backward(projections, output)


def _run_autograd_backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, None]:
    return _compute_gradient(*ctx.saved_tensors, output_gradient, ctx.scale), None


compute_attention.register_fake(_allocate_output)
compute_attention.register_autograd(_run_autograd_backward, setup_context=_save_context)
_compute_gradient.register_fake(_allocate_gradient)


def _launch_kernel(kernel: Any, *tensors: Tensor, scale: float) -> None:
    example_count, field_count, head_count, _, size = tensors[0].shape
    block_sizes = [max(1 << (n - 1).bit_length(), MIN_BLOCK_SIZE) for n in (field_count, size)]
    grid = (example_count * head_count,)
    kernel[grid](
        *map(Tensor.contiguous, tensors), scale, field_count, head_count, size, *block_sizes
    )


@triton.jit
def _locate_head(
    FIELDS: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    FIELD_BLOCK: tl.constexpr,
    SIZE_BLOCK: tl.constexpr,
):
    """Return this program's offsets of Q in the projections and in the output, and their mask."""
    program = tl.program_id(0).to(tl.int64)
    fields, columns = tl.arange(0, FIELD_BLOCK)[:, None], tl.arange(0, SIZE_BLOCK)[None, :]
    starts = (((program // HEADS) * FIELDS + fields) * HEADS + program % HEADS) * SIZE
    return 4 * starts + columns, starts + columns, (fields < FIELDS) & (columns < SIZE)


@triton.jit
def _multiply_tiles(left, right):
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@triton.jit
def _compute_weights(
    query, key, SCALE: tl.constexpr, FIELDS: tl.constexpr, FIELD_BLOCK: tl.constexpr
):
    is_field = tl.arange(0, FIELD_BLOCK)[None, :] < FIELDS
    scores = tl.where(is_field, _multiply_tiles(query, tl.trans(key)) * SCALE, -float("inf"))
    exponentials = tl.exp(scores - tl.max(scores, 1)[:, None])
    return exponentials * (1 / tl.sum(exponentials, 1))[:, None]


@triton.jit
def _run_forward(
    projections,
    output,
    SCALE: tl.constexpr,
    FIELDS: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    FIELD_BLOCK: tl.constexpr,
    SIZE_BLOCK: tl.constexpr,
):
    offsets, output_offsets, mask = _locate_head(FIELDS, HEADS, SIZE, FIELD_BLOCK, SIZE_BLOCK)
    query = tl.load(projections + offsets, mask, 0.0)
    key = tl.load(projections + offsets + SIZE, mask, 0.0)
    value = tl.load(projections + offsets + 2 * SIZE, mask, 0.0)
    residual = tl.load(projections + offsets + 3 * SIZE, mask, 0.0)
    total = (
        _multiply_tiles(_compute_weights(query, key, SCALE, FIELDS, FIELD_BLOCK), value) + residual
    )
    tl.store(output + output_offsets, tl.where(total < 0, 0.0, total), mask)  # Keeps NaN.


@triton.jit
def _run_backward(
    projections,
    output,
    output_gradient,
    gradient,
    SCALE: tl.constexpr,
    FIELDS: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    FIELD_BLOCK: tl.constexpr,
    SIZE_BLOCK: tl.constexpr,
):
    offsets, output_offsets, mask = _locate_head(FIELDS, HEADS, SIZE, FIELD_BLOCK, SIZE_BLOCK)
    query = tl.load(projections + offsets, mask, 0.0)
    key = tl.load(projections + offsets + SIZE, mask, 0.0)
    value = tl.load(projections + offsets + 2 * SIZE, mask, 0.0)
    is_active = tl.load(output + output_offsets, mask, 0.0) > 0
    total_gradient = tl.load(output_gradient + output_offsets, mask, 0.0)
    total_gradient = tl.where(is_active, total_gradient, 0.0).to(value.dtype)

    weights = _compute_weights(query, key, SCALE, FIELDS, FIELD_BLOCK)
    weight_gradient = _multiply_tiles(total_gradient, tl.trans(value))
    centered = weight_gradient - tl.sum(weights * weight_gradient, 1)[:, None]
    score_gradient = (weights * centered * SCALE).to(value.dtype)
    value_gradient = _multiply_tiles(tl.trans(weights.to(value.dtype)), total_gradient)
    tl.store(gradient + offsets, _multiply_tiles(score_gradient, key), mask)
    tl.store(gradient + offsets + SIZE, _multiply_tiles(tl.trans(score_gradient), query), mask)
    tl.store(gradient + offsets + 2 * SIZE, value_gradient, mask)
    tl.store(gradient + offsets + 3 * SIZE, total_gradient, mask)
