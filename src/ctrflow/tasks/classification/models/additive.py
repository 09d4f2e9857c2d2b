"""The model of every network and of `lr`: a sum of terms on shared embeddings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ctrflow.modules.embedding import Embedded, EmbeddingModel, EmbeddingTable, Lookup
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.models.base import Classifier
from ctrflow.tasks.classification.models.field_lookup import FieldLookup
from ctrflow.tasks.classification.models.spec import FIRST_ORDER, Term
from ctrflow.tasks.classification.models.term_builders import build_dnn
from ctrflow.tasks.classification.models.terms import ATTENTION


@runtime_checkable
class SupportsInteractions(Protocol):
    def compute_interactions(self, embeddings: Tensor) -> Tensor | None: ...


@runtime_checkable
class SupportsBranches(Protocol):
    """A term whose logit is the mean of branches, each of which also has a loss."""

    def compute_branch_logits(self, embeddings: Tensor) -> Tensor: ...


class AdditiveModel(EmbeddingModel, Classifier):
    """`logit = bias + sum of terms`. The first-order term is the table's last column.

    An auxiliary label's logit is its own bias plus a DNN on the same embeddings, or plus its
    output of the terms that predict all labels. `auxiliary_rates` initialize those biases.
    """

    def __init__(
        self,
        variant: Variant,
        fields: Fields,
        click_rate: float = 0.5,
        auxiliary_rates: Sequence[float] = (),
    ) -> None:
        super().__init__()
        network, spec = variant.network, variant.spec
        self.inputs = create_field_lookup(variant, fields)
        self.field_sizes = resolve_field_sizes(variant, fields, self.inputs.field_row_counts)
        self.first_order_scale = network.first_order_scale * (FIRST_ORDER in spec.terms)
        self.table = EmbeddingTable(sum(self.inputs.field_row_counts), max(self.field_sizes))
        self.table.weight[self.inputs.list_reserved_rows()] = 0
        odds = click_rate / (1 - click_rate) if network.initial_bias == "click-rate" else 1
        self.bias = nn.Parameter(torch.tensor([math.log(odds)]))
        self.terms = build_terms(variant, self.field_sizes, fields)
        self.term_specs = {name: spec.get_term(name) for name in self.terms}
        self.branched_terms = {
            name for name, term in self.terms.items() if isinstance(term, SupportsBranches)
        }
        self.auxiliary_count = len(fields.auxiliary_labels) if spec.is_network else 0
        self.is_conditional = spec.is_conditional
        if self.auxiliary_count:
            rates = torch.tensor(auxiliary_rates or [0.5] * self.auxiliary_count)
            rates = rates / click_rate if self.is_conditional else rates
            self.auxiliary_bias = nn.Parameter(rates.logit(eps=1e-6))
        has_towers = not any(term.predicts_all_labels for term in spec.terms)
        self.towers = nn.ModuleList(
            build_dnn(network, self.field_sizes) for _ in range(self.auxiliary_count * has_towers)
        )
        # Without the attention's gain, its gradients would dominate the towers' in the embeddings.
        self.tower_gain = network.attention_gain if ATTENTION in spec.terms else 1

    def forward(self, *features: Tensor) -> Tensor:
        return self.compute_logits(self.table(self.create_lookup(*features)))[0]

    def compute_label_logits(self, *features: Tensor) -> Tensor:
        return self.compute_logit_matrix(self.table(self.create_lookup(*features)))

    def create_lookup(self, *features: Tensor) -> Lookup:
        lookup: Lookup = self.inputs(*features)
        return lookup

    def compute_logits(
        self, embedded: Embedded, by_branch: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the main label's logits, and the terms' outputs for the auxiliary labels."""
        logits = self.bias.add(embedded.first_order, alpha=self.first_order_scale)
        auxiliary_outputs = []
        term: Any
        for name, term in self.terms.items():
            spec, is_branched = self.term_specs[name], by_branch and name in self.branched_terms
            inputs = (embedded.sequences,) if spec.reads_sequences else ()
            output = (term.compute_branch_logits if is_branched else term)(
                embedded.vectors, *inputs
            )
            if spec.predicts_all_labels:
                auxiliary_outputs.append(output[:, 1:])
                output = output[:, 0]
            logits = logits + output
        return logits, auxiliary_outputs

    def compute_logit_matrix(self, embedded: Embedded) -> Tensor:
        """Return (batch_size, labels)."""
        logits, outputs = self.compute_logits(embedded)
        if not self.auxiliary_count:
            return logits[:, None]
        return torch.cat([logits[:, None], self._combine_auxiliary(embedded, logits, outputs)], 1)

    def compute_loss(self, embedded: Embedded, targets: Tensor, weights: Tensor | None) -> Tensor:
        """Return the sum over the labels. With auxiliary ones, `targets` has a column for each."""
        logits, outputs = self.compute_logits(embedded, by_branch=True)
        if not self.auxiliary_count:
            return self._compute_main_loss(logits, targets, weights)
        auxiliary_loss = binary_cross_entropy_with_logits(
            self._combine_auxiliary(embedded, logits, outputs),
            targets[:, 1:],
            None if weights is None else weights[:, None],
        )
        main_loss = self._compute_main_loss(logits, targets[:, 0], weights)
        return main_loss + self.auxiliary_count * auxiliary_loss

    def _compute_main_loss(self, logits: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        """With branches, FCN's loss `L + sum_i max(0, L_i - L) L_i`, for branch losses `L_i`."""
        if not self.branched_terms:
            return binary_cross_entropy_with_logits(logits, targets, weights)
        logits = torch.cat([logits.mean(0, keepdim=True), logits])
        losses = binary_cross_entropy_with_logits(
            logits, targets.expand_as(logits), weights, reduction="none"
        ).mean(1)
        return losses[0] + ((losses[1:] - losses[0]).relu() * losses[1:]).sum()

    def _combine_auxiliary(
        self, embedded: Embedded, main_logits: Tensor, outputs: list[Tensor]
    ) -> Tensor:
        """Return the auxiliary labels' logits.

        ESMM (Ma et al., 2018) multiplies the probabilities of a click and of the label given one:

            logit(sigmoid(a) sigmoid(b)) = -log(exp(-a) + exp(-b) + exp(-a - b))
        """
        if self.towers:
            vectors = self.tower_gain * embedded.vectors
            outputs = [torch.stack([tower(vectors) for tower in self.towers], 1)]
        logits: Tensor = sum(outputs, self.auxiliary_bias)
        if not self.is_conditional:
            return logits
        main_logits = main_logits[:, None].expand_as(logits)
        exponents = -torch.stack([main_logits, logits, main_logits + logits])
        return -exponents.logsumexp(0)

    def compute_interactions(self, *features: Tensor) -> dict[str, Tensor]:
        embeddings = self.table(self.create_lookup(*features)).vectors
        with torch.autocast(embeddings.device.type, enabled=False):
            interactions = {
                name: term.compute_interactions(embeddings)
                for name, term in self.terms.items()
                if isinstance(term, SupportsInteractions)
            }
        return {name: matrix for name, matrix in interactions.items() if matrix is not None}

    def count_parameters(self) -> int:
        """Count the parameters that affect the logit, excluding the table's unused columns."""
        table_count = sum(
            row_count * (size + bool(self.first_order_scale))
            for row_count, size in zip(self.inputs.field_row_counts, self.field_sizes, strict=True)
        )
        return table_count + sum(parameter.numel() for parameter in self.parameters())


def load_additive_model(
    variant: Variant, fields: Fields, state: Mapping[str, Tensor]
) -> AdditiveModel:
    model = AdditiveModel(variant, fields)
    model.load_state_dict(state)
    return model


def get_term_config(variant: Variant, term: Term) -> Any:
    return variant.get_model_config() if term.config_class else variant.network


def create_field_lookup(variant: Variant, fields: Fields) -> FieldLookup:
    """A model without embeddings needs a weight for each value of a sequence, so shares no rows."""
    return FieldLookup(fields, variant.network.numeric == "linear", variant.spec.is_network)


def build_terms(variant: Variant, field_sizes: list[int], fields: Fields) -> nn.ModuleDict:
    """Build the terms' modules in the spec's order, which determines their random weights."""
    return nn.ModuleDict(
        {
            term.name: term.build(
                get_term_config(variant, term), field_sizes, *[fields] * term.reads_fields
            )
            for term in variant.spec.terms
            if term.build
        }
    )


def resolve_field_sizes(variant: Variant, fields: Fields, field_row_counts: list[int]) -> list[int]:
    """Return each field's embedding size, according to `network.field_dims`."""
    default_size, field_dims = variant.embedding_dim or 0, variant.network.field_dims
    if field_dims == "by-vocabulary":
        sizes = [min(round(6 * row_count**0.25), default_size) for row_count in field_row_counts]
    else:
        overrides = {} if field_dims == "same" else field_dims
        sizes = [overrides.get(name, default_size) for name in fields.names]
    sequence_sizes = [sizes[index] for index in fields.list_candidate_indices()]
    return sizes[: len(sizes) - len(sequence_sizes)] + sequence_sizes
