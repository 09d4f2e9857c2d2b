"""Describe a click model, or compose one from terms. Does not import PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ctrflow.config.base import BaseConfig
from ctrflow.config.training import TrainConfig
from ctrflow.tasks.model_spec import LazyFunction, ModelSpec, list_setting_keys

NETWORK_SETTINGS = list_setting_keys("train", TrainConfig) | {
    "embedding_dim",
    "network.numeric",
    "network.initial_bias",
    "train.keep_negatives",
    "train.processes",
    "train.warm_start",
}
"""The settings that every additive network reads, whatever its terms."""


@dataclass(frozen=True, kw_only=True)
class Term:
    """A summand of an additive model's logit."""

    name: str
    """The term's weights are saved under `terms.<name>`."""
    build: Callable[..., Any] | None
    """`build(config, field_sizes)` returns an `nn.Module`. Only FIRST_ORDER has none.

    `field_sizes` has each field's embedding size. The module maps embeddings of the shape
    (batch_size, field_count, max(field_sizes)) to logits of the shape (batch_size,).
    """
    reads_fields: bool = False
    """Whether `build` takes the `Fields` as a third argument."""
    reads_sequences: bool = False
    """Whether the module takes the `EmbeddedSequence` of each sequence as a second argument."""
    predicts_all_labels: bool = False
    """Whether its logits are (batch_size, labels). Otherwise each auxiliary label gets a DNN."""
    config_class: type[BaseConfig] | None = None
    """The type of `config`, set under `network.<model>`. With None, `config` is `network`."""
    network_keys: tuple[str, ...] = ()
    """The shared keys under `network` that `build` reads."""
    interaction_label: str = "interactions"
    """The report's title for the map that the module's `compute_interactions` returns."""
    count_extra_activations: Callable[[Any, int], int] = lambda config, field_count: 0
    """For the memory estimate: activations per example, apart from linear layers' outputs."""
    count_extra_weights: Callable[[Any, int], int] = lambda config, field_count: 0
    """For the memory estimate: weights that the module derives from its parameters."""


FIRST_ORDER = Term(name="first-order", build=None, network_keys=("first_order_scale",))
"""The sum of one weight per field, which is the last column of the embedding table."""


@dataclass(frozen=True, kw_only=True)
class ClassifierSpec(ModelSpec):
    """`fit(context: FitContext) -> FitResult`, and `load(variant, fields, state) -> Classifier`."""

    terms: tuple[Term, ...] = ()
    """Empty for a model that is not additive."""
    is_conditional: bool = False
    """Whether an auxiliary label's DNN predicts it given that the main label is positive."""

    @property
    def is_network(self) -> bool:
        return self.reads_setting("train.step")

    @property
    def term_names(self) -> tuple[str, ...]:
        return tuple(term.name for term in self.terms)

    def get_term(self, name: str) -> Term:
        return self.terms[self.term_names.index(name)]


load_additive_model = LazyFunction(
    "ctrflow.tasks.classification.models.additive:load_additive_model"
)


def make_additive_spec(name: str, terms: Sequence[Term], **options: Any) -> ClassifierSpec:
    """Describe the network `logit = bias + sum of terms`, whose terms share their embeddings.

    `options` are further fields of the spec.
    """
    term_names = [term.name for term in terms]
    if not terms or len(set(term_names)) < len(terms):
        raise ValueError(f"model '{name}' needs one or more distinct terms, got {term_names}")
    config_classes = {term.config_class for term in terms if term.config_class}
    if len(config_classes) > 1:
        raise ValueError(
            f"the terms of model '{name}' must share one config_class, got {len(config_classes)}"
        )
    return ClassifierSpec(
        name=name,
        fit=LazyFunction("ctrflow.tasks.classification.network_fit:fit_network"),
        load=load_additive_model,
        settings=NETWORK_SETTINGS
        | {f"network.{key}" for term in terms for key in term.network_keys},
        config_class=next(iter(config_classes), None),
        terms=tuple(terms),
        **options,
    )
