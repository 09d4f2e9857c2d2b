"""AutoInt: multi-head self-attention among fields."""

from typing import Literal, cast

import torch
from torch import Tensor, nn

from ctrflow.modules.chunks import split_batch
from ctrflow.modules.dropout import ByteDropout
from ctrflow.modules.layer_norm import LayerNorm
from ctrflow.modules.mlp import LogitLayer
from ctrflow.modules.precision import get_matmul_dtype

MAX_CHUNK_WEIGHTS = {"cpu": 1 << 20, "cuda": 1 << 28}
"""Attention weights per chunk of examples: sized for a CPU's cache, or for a GPU's memory."""
MAX_FUSED_SIZE = 64
"""The maximum field count and head size, for which the fused kernel fits in registers."""

AttentionForm = Literal["paper", "code"]


class AttentionHead(nn.Module):
    """`softmax(scale Q K') V + R`, where Q, K, V and R are linear projections of the input.

    Shapes: (batch_size, field_count, input_size) -> (batch_size, field_count, head_size).
    `AutoInt` describes the arguments.
    """

    def __init__(
        self, input_size: int, head_size: int, residual: bool, dropout: float, form: AttentionForm
    ) -> None:
        super().__init__()
        is_code_form = form == "code"

        def build_projection() -> nn.Module:
            linear = nn.Linear(input_size, head_size, bias=is_code_form)
            return nn.Sequential(linear, nn.ReLU()) if is_code_form else linear

        self.query = build_projection()
        self.key = build_projection()
        self.value = build_projection()
        self.residual = build_projection() if residual else None
        self.scale = head_size**-0.5 if is_code_form else 1.0
        self.dropout = ByteDropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        weights, values = self.dropout(self.compute_weights(x)), self.value(x)
        if self.residual:
            return torch.baddbmm(self.residual(x), weights, values)
        return torch.bmm(weights, values)

    def compute_weights(self, x: Tensor) -> Tensor:
        """Return the attention weights, (batch_size, query field, key field)."""
        scores = torch.bmm(self.query(x), self.key(x).mT)
        scaled_scores = scores if self.scale == 1 else scores * self.scale
        # An explicit dtype stops CUDA autocast from promoting the result to float32.
        return scaled_scores.softmax(2, scores.dtype)


class InteractingLayer(nn.Module):
    """`relu(concat(head_1(x), ..., head_H(x)))`, followed by LayerNorm in the "code" form.

    A loop over heads is faster than one batched product, which has to reorder its operands.

    Shapes: (batch_size, field_count, input_size) -> (batch_size, field_count, output_size),
    where `output_size = head_count * head_size`. `AutoInt` describes the arguments.
    """

    def __init__(
        self,
        input_size: int,
        head_count: int,
        head_size: int,
        residual: bool = True,
        dropout: float = 0.0,
        form: AttentionForm = "paper",
    ) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            AttentionHead(input_size, head_size, residual, dropout, form) for _ in range(head_count)
        )
        self.output_size = head_count * head_size
        self.norm = LayerNorm(self.output_size) if form == "code" else nn.Identity()
        self.form = form
        self.is_fusable = residual and not dropout and head_size <= MAX_FUSED_SIZE

    def forward(self, x: Tensor) -> Tensor:
        is_fusable = self.is_fusable and x.shape[1] <= MAX_FUSED_SIZE
        if is_fusable and x.is_cuda and torch.compiler.is_compiling():
            concatenated = self.compute_fused_heads(x)
        else:
            concatenated = torch.cat([head(x) for head in self.heads], 2).relu_()
        output: Tensor = self.norm(concatenated)
        return output

    def compute_fused_heads(self, x: Tensor) -> Tensor:
        """Compute all projections in one matrix product, and the rest in one Triton kernel."""
        from ctrflow.modules.attention_kernel import compute_attention

        linears = [module for module in self.heads.modules() if isinstance(module, nn.Linear)]
        weight = torch.cat([linear.weight for linear in linears])
        if self.form == "code":
            biases = torch.cat([linear.bias for linear in linears])
            projections = nn.functional.linear(x, weight, biases).relu()
        else:
            projections = nn.functional.linear(x, weight)
        scale = cast(AttentionHead, self.heads[0]).scale
        heads: Tensor = compute_attention(projections.unflatten(2, (len(self.heads), 4, -1)), scale)
        return heads.flatten(2)


class AutoInt(nn.Module):
    """A stack of interacting layers on the embeddings E, and a linear output layer.

        y = w . flatten(layer_L(... layer_1(gain * E)))

    Paper: Song et al., "AutoInt", 2019. The paper has no `gain`.

    Shapes: (batch_size, field_count, embedding_dim) -> (batch_size,).

    Args:
        field_count, embedding_dim: The shape of one example.
        layer_count: The number of interacting layers.
        head_count, head_size: The number of heads in a layer, and the output size of each.
        gain: The first layer's projections could absorb it, but at 1 the initial scores are so
            small that attention stays uniform for thousands of steps.
        residual: Whether a head adds the projection R of its input.
        dropout: The dropout probability of the attention weights.
        form: "paper", or "code" for the authors' implementation, which adds a bias and a ReLU to
            each projection, scales the scores by `head_size ** -0.5`, and applies LayerNorm.
    """

    def __init__(
        self,
        field_count: int,
        embedding_dim: int,
        layer_count: int,
        head_count: int,
        head_size: int,
        gain: float = 1.0,
        residual: bool = True,
        dropout: float = 0.0,
        form: AttentionForm = "paper",
    ) -> None:
        super().__init__()
        self.gain, self.layers = gain, nn.Sequential()
        size = embedding_dim
        for _ in range(layer_count):
            layer = InteractingLayer(size, head_count, head_size, residual, dropout, form)
            self.layers.append(layer)
            size = layer.output_size
        self.read_out = LogitLayer(field_count * size)

    def forward(self, embeddings: Tensor) -> Tensor:
        chunks = self._split_chunks(embeddings)
        return torch.cat([self.read_out(self.layers(chunk).flatten(1)) for chunk in chunks])

    def compute_interactions(self, embeddings: Tensor) -> Tensor | None:
        """Return the first layer's mean attention weights, (query field, key field), if any."""
        modules = self.layers[:1].modules()
        heads = [module for module in modules if isinstance(module, AttentionHead)]
        if not heads:
            return None
        chunks = self._split_chunks(embeddings)
        sums = [head.compute_weights(chunk).sum(0) for head in heads for chunk in chunks]
        return torch.stack(sums).sum(0) / (len(heads) * len(embeddings))

    def _split_chunks(self, embeddings: Tensor) -> tuple[Tensor, ...]:
        chunk_size = max(MAX_CHUNK_WEIGHTS[embeddings.device.type] // embeddings.shape[1] ** 2, 1)
        return split_batch(embeddings.to(get_matmul_dtype(embeddings)) * self.gain, chunk_size)
