"""Build the modules of the built-in terms from the `network` settings."""

import math
from collections.abc import Sequence

from torch import nn

from ctrflow.modules.attention import AutoInt
from ctrflow.modules.cin import FoldedCIN, NormalizedCIN
from ctrflow.modules.crossnet import DCNv2, build_cross_layer
from ctrflow.modules.crossnet_mix import MixtureOfExperts
from ctrflow.modules.din import DIN
from ctrflow.modules.fcn import FCN
from ctrflow.modules.finalmlp import FinalMLP
from ctrflow.modules.fm import FM
from ctrflow.modules.mlp import DNN, compute_halving_widths
from ctrflow.modules.mmoe import MMoE
from ctrflow.tasks.classification.config import DEFAULT_HIDDEN, NetworkConfig
from ctrflow.tasks.classification.encoding import Fields


def build_fm(network: NetworkConfig, field_sizes: list[int]) -> FM:
    return FM()


def build_dnn(network: NetworkConfig, field_sizes: list[int]) -> DNN:
    input_size = len(field_sizes) * max(field_sizes)
    hidden_sizes = _resolve_hidden_sizes(network, input_size)
    return DNN(input_size, hidden_sizes, network.layer_norm, network.dropout)


def build_cin(network: NetworkConfig, field_sizes: list[int]) -> FoldedCIN | NormalizedCIN:
    if network.cin_normalised:
        return NormalizedCIN(len(field_sizes), max(field_sizes), network.cin, network.dropout)
    return FoldedCIN(len(field_sizes), network.cin)


def build_cross_network(network: NetworkConfig, field_sizes: list[int]) -> DCNv2:
    rank = None if network.cross_rank == "full" else network.cross_rank
    layers = [build_cross_layer(sum(field_sizes), rank) for _ in range(network.cross_layers)]
    return _build_dcn(network, field_sizes, layers)


def build_expert_cross_network(network: NetworkConfig, field_sizes: list[int]) -> DCNv2:
    layers = [
        MixtureOfExperts(sum(field_sizes), network.experts, network.expert_rank, network.gate)
        for _ in range(network.cross_layers)
    ]
    return _build_dcn(network, field_sizes, layers)


def build_attention(network: NetworkConfig, field_sizes: list[int]) -> AutoInt:
    return AutoInt(
        field_count=len(field_sizes),
        embedding_dim=max(field_sizes),
        layer_count=network.attention_layers,
        head_count=network.attention_heads,
        head_size=network.attention_size,
        gain=network.attention_gain,
        residual=network.attention_residual,
        dropout=network.attention_dropout,
        form=network.attention_form,
    )


def build_finalmlp(network: NetworkConfig, field_sizes: list[int]) -> FinalMLP:
    field_count, embedding_dim = len(field_sizes), max(field_sizes)
    first, second = _resolve_hidden_sizes(network, sum(field_sizes)), network.second_hidden
    head_count = math.gcd(network.fusion_heads, first[-1], second[-1])
    return FinalMLP(
        field_count, embedding_dim, (first, second), head_count, network.layer_norm, network.dropout
    )


def build_fcn(network: NetworkConfig, field_sizes: list[int]) -> FCN:
    return FCN(
        sum(field_sizes), network.exponential_layers, network.linear_layers, network.fcn_dropout
    )


def build_din(network: NetworkConfig, field_sizes: list[int], fields: Fields) -> DIN:
    return DIN(
        field_count=len(field_sizes),
        embedding_dim=max(field_sizes),
        candidate_indices=fields.list_candidate_indices(),
        attention_size=network.attention_size,
        gain=network.attention_gain,
        hidden_sizes=_resolve_hidden_sizes(network, sum(field_sizes)),
        layer_norm=network.layer_norm,
        dropout=network.dropout,
    )


def build_mmoe(network: NetworkConfig, field_sizes: list[int], fields: Fields) -> MMoE:
    """The experts share the first hidden layer's width, doubled. The other layers are a tower."""
    input_size = len(field_sizes) * max(field_sizes)
    first_size, *tower_sizes = _resolve_hidden_sizes(network, input_size)
    expert_size = math.ceil(2 * first_size / network.experts)
    return MMoE(
        input_size=input_size,
        label_count=1 + len(fields.auxiliary_labels),
        expert_count=network.experts,
        expert_size=expert_size,
        tower_sizes=tower_sizes or [expert_size],
        layer_norm=network.layer_norm,
        dropout=network.dropout,
    )


def _build_dcn(
    network: NetworkConfig, field_sizes: list[int], layers: Sequence[nn.Module]
) -> DCNv2:
    return DCNv2(
        field_sizes,
        layers,
        structure=network.cross_structure,
        hidden_sizes=_resolve_hidden_sizes(network, sum(field_sizes)),
        layer_norm=network.layer_norm,
        dropout=network.dropout,
    )


def _resolve_hidden_sizes(network: NetworkConfig, input_size: int) -> tuple[int, ...]:
    if network.hidden == "auto":
        return DEFAULT_HIDDEN
    return compute_halving_widths(input_size) if network.hidden == "halving" else network.hidden
