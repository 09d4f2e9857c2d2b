"""The built-in terms of additive models. Does not import PyTorch."""

from typing import TYPE_CHECKING

from ctrflow.tasks.classification.models.spec import Term
from ctrflow.tasks.model_spec import LazyFunction

if TYPE_CHECKING:
    from ctrflow.tasks.classification.config import NetworkConfig

_BUILDERS = "ctrflow.tasks.classification.models.term_builders"
_DNN_KEYS = ("hidden", "layer_norm", "dropout")
_CROSS_KEYS = (*_DNN_KEYS, "cross_layers", "cross_structure", "field_dims")


def _count_folded_weights(network: "NetworkConfig", field_count: int) -> int:
    """The size of the tensor T that replaces the last two layers of a `FoldedCIN`."""
    input_map_count = [field_count, field_count, *network.cin][-3]
    return 0 if network.cin_normalised else input_map_count * field_count**2


def _count_attention_activations(network: "NetworkConfig", field_count: int) -> int:
    head_count = network.attention_layers * network.attention_heads
    return head_count * field_count * (field_count + 3 * network.attention_size)


FM = Term(name="fm", build=LazyFunction(f"{_BUILDERS}:build_fm"))
DNN = Term(name="dnn", build=LazyFunction(f"{_BUILDERS}:build_dnn"), network_keys=_DNN_KEYS)
CIN = Term(
    name="cin",
    build=LazyFunction(f"{_BUILDERS}:build_cin"),
    network_keys=("cin", "cin_normalised", "dropout"),
    count_extra_weights=_count_folded_weights,
)
CROSS = Term(
    name="cross",
    build=LazyFunction(f"{_BUILDERS}:build_cross_network"),
    network_keys=(*_CROSS_KEYS, "cross_rank"),
    interaction_label="block norms",
)
EXPERTS = Term(
    name="experts",
    build=LazyFunction(f"{_BUILDERS}:build_expert_cross_network"),
    network_keys=(*_CROSS_KEYS, "experts", "expert_rank", "gate"),
)
FINALMLP = Term(
    name="finalmlp",
    build=LazyFunction(f"{_BUILDERS}:build_finalmlp"),
    network_keys=(*_DNN_KEYS, "second_hidden", "fusion_heads"),
)
FCN = Term(
    name="fcn",
    build=LazyFunction(f"{_BUILDERS}:build_fcn"),
    network_keys=("exponential_layers", "linear_layers", "fcn_dropout"),
)
DIN = Term(
    name="din",
    build=LazyFunction(f"{_BUILDERS}:build_din"),
    reads_fields=True,
    reads_sequences=True,
    network_keys=(*_DNN_KEYS, "attention_size", "attention_gain"),
)
MMOE = Term(
    name="mmoe",
    build=LazyFunction(f"{_BUILDERS}:build_mmoe"),
    reads_fields=True,
    predicts_all_labels=True,
    network_keys=(*_DNN_KEYS, "experts"),
)
ATTENTION = Term(
    name="attention",
    build=LazyFunction(f"{_BUILDERS}:build_attention"),
    network_keys=tuple(
        f"attention_{suffix}"
        for suffix in ("layers", "heads", "size", "gain", "residual", "dropout", "form")
    ),
    interaction_label="attention",
    count_extra_activations=_count_attention_activations,
)
