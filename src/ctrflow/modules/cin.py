"""The compressed interaction network (CIN) of xDeepFM, in two forms."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ctrflow.modules.chunks import split_batch
from ctrflow.modules.cin_ops import (
    MixedPrecisionWeight,
    compute_bilinear,
    compute_quadratic,
    pack_pairs,
)
from ctrflow.modules.dropout import ByteDropout
from ctrflow.modules.layer_norm import LayerNorm
from ctrflow.modules.precision import get_matmul_dtype

MAX_CHUNK_PRODUCTS = {"cpu": 1 << 21, "cuda": 1 << 28}
"""Pairwise products per chunk of examples: sized for a CPU's cache, or for a GPU's memory."""


class _BaseCIN(nn.Module):
    def __init__(self, field_count: int, layer_sizes: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            _create_parameter((out_maps, in_maps, field_count), fan_in=in_maps * field_count)
            for in_maps, out_maps in pairwise([field_count, *layer_sizes])
        )
        self.read_outs = nn.ParameterList(
            _create_parameter((size,), fan_in=sum(layer_sizes)) for size in layer_sizes
        )


class FoldedCIN(_BaseCIN):
    """The paper's CIN, which has no activation. With X0 the embeddings:

        Xk[h,d] = sum_ij Wk[h,i,j] X(k-1)[i,d] X0[j,d]        y = sum_khd wk[h] Xk[h,d]

    The last two layers' feature maps are never computed. With U and V their weights, u and v their
    output weights, X their input maps and x a column of X0, those layers add
    `sum_i X[i] (sum_j L[i,j] x[j] + sum_jk T[i,j,k] x[j] x[k])` to y, where

        L[i,j] = sum_h u[h] U[h,i,j]        T[i,j,k] = sum_h U[h,i,j] sum_g v[g] V[g,h,k].

    The T term and the first layer are both quadratic in x, and share one matrix product.

    Paper: Lian et al., "xDeepFM", 2018.

    Shapes: (batch_size, field_count, embedding_dim) -> (batch_size,).

    Args:
        field_count: The number of fields.
        layer_sizes: The number of feature maps in each layer.
    """

    def forward(self, embeddings: Tensor) -> Tensor:
        unfolded_count = max(len(self.weights) - 2, 0)
        unfolded_weights = list(self.weights)[:unfolded_count]
        read_outs = list(self.read_outs)[:unfolded_count]
        with torch.autocast(embeddings.device.type, enabled=False):
            linear, folded = self._fold_layers(unfolded_count)
        quadratic_weight = MixedPrecisionWeight.from_matrix(
            pack_pairs(torch.cat([folded, *unfolded_weights[:1]]))
        )
        bilinear_weights = _flatten_weights(unfolded_weights[1:])

        outputs = []
        for x in _iterate_chunks(embeddings, [quadratic_weight, *bilinear_weights]):
            products = compute_quadratic(quadratic_weight, x)
            factors, first_maps = products.split([len(folded), len(products) - len(folded)])
            factors = torch.addmm(factors, linear, x)
            maps = first_maps if unfolded_count else x
            output = embeddings.new_zeros(())
            for weight, read_out in zip(bilinear_weights, read_outs[:-1], strict=True):
                output = output + (read_out @ maps).to(embeddings)
                maps = compute_bilinear(weight, maps, x)
            if unfolded_count:
                factors = factors + read_outs[-1][:, None].to(x)
            outputs.append(output + (maps * factors).sum(0).to(embeddings))
        return torch.cat(outputs).view(-1, embeddings.shape[2]).sum(1)

    def _fold_layers(self, first_index: int) -> tuple[Tensor, Tensor]:
        """Return L and T. A network of one layer has no V, so its T is zero."""
        weight = self.weights[first_index]
        last_layer = weight.new_zeros(len(weight), weight.shape[2])
        if len(self.weights) > 1:
            last_layer = torch.tensordot(self.read_outs[-1], self.weights[-1], dims=1)
        linear = torch.tensordot(self.read_outs[first_index], weight, dims=1)
        return linear, torch.tensordot(weight, last_layer, dims=([0], [0]))


class NormalizedCIN(_BaseCIN):
    """A CIN with a bias, LayerNorm, ReLU and dropout after each layer. With X0 the embeddings:

        Zk[h,d] = sum_ij Wk[h,i,j] X(k-1)[i,d] X0[j,d] + bk[h]
        Xk = dropout(relu(LayerNorm(Zk)))        y = sum_khd wk[h] Xk[h,d]

    LayerNorm covers both h and d. The function is not a polynomial, so it cannot be folded.

    Paper: Lian et al., "xDeepFM", 2018, with the additions of the Criteo study.

    Shapes: (batch_size, field_count, embedding_dim) -> (batch_size,).

    Args:
        field_count, embedding_dim: The shape of one example.
        layer_sizes: The number of feature maps in each layer.
        dropout: The dropout probability.
    """

    def __init__(
        self, field_count: int, embedding_dim: int, layer_sizes: Sequence[int], dropout: float = 0.0
    ) -> None:
        super().__init__(field_count, layer_sizes)
        self.biases = nn.ParameterList(
            _create_parameter((len(weight), 1), fan_in=weight[0].numel()) for weight in self.weights
        )
        self.norms = nn.ModuleList(LayerNorm([size, embedding_dim]) for size in layer_sizes)
        self.dropout = ByteDropout(dropout)

    def forward(self, embeddings: Tensor) -> Tensor:
        first_weight, *other_weights = self.weights
        weights = [MixedPrecisionWeight.from_matrix(pack_pairs(first_weight))]
        weights += _flatten_weights(other_weights)
        layers = list(zip(weights, self.biases, self.norms, self.read_outs, strict=True))
        outputs = []
        for x in _iterate_chunks(embeddings, weights):
            maps = x
            logits: list[Tensor] = []
            for index, (weight, bias, norm, read_out) in enumerate(layers):
                maps = compute_bilinear(weight, maps, x) if index else compute_quadratic(weight, x)
                # From (maps, columns) to (batch_size, maps, embedding_dim).
                hidden = (maps + bias.to(x)).unflatten(1, (-1, embeddings.shape[2])).transpose(0, 1)
                hidden = self.dropout(norm(hidden).relu())
                logits.append((hidden.to(embeddings).sum(2) * read_out).sum(1))
                maps = _convert_to_columns(hidden, x.dtype)
            outputs.append(torch.stack(logits).sum(0))
        return torch.cat(outputs)


def _create_parameter(shape: tuple[int, ...], fan_in: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))


def _flatten_weights(weights: Sequence[Tensor]) -> list[MixedPrecisionWeight]:
    return [MixedPrecisionWeight.from_matrix(weight.flatten(1)) for weight in weights]


def _convert_to_columns(maps: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert (batch_size, maps, embedding_dim) to (maps, batch_size * embedding_dim)."""
    return maps.to(dtype).transpose(0, 1).contiguous().flatten(1)


def _iterate_chunks(
    embeddings: Tensor, weights: Sequence[MixedPrecisionWeight]
) -> Iterator[Tensor]:
    """Yield chunks in column layout, for which no layer exceeds MAX_CHUNK_PRODUCTS."""
    products_per_example = max(weight.master.shape[1] for weight in weights) * embeddings.shape[2]
    chunk_size = max(MAX_CHUNK_PRODUCTS[embeddings.device.type] // products_per_example, 1)
    for chunk in split_batch(embeddings, chunk_size):
        yield _convert_to_columns(chunk, get_matmul_dtype(embeddings))
