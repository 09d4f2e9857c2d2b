"""Estimate the memory that training a click model needs, without allocating it."""

import math

import torch

from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.models.additive import (
    build_terms,
    get_term_config,
    resolve_field_sizes,
)
from ctrflow.tasks.classification.models.field_lookup import FieldLookup
from ctrflow.training.device import Hardware

FLOAT_BYTES = 4
TABLE_COPIES = 4.5
"""The average, the best average, and the optimizer's weights, moments and update times."""
NETWORK_COPIES = 6
"""Weights, gradients, two moments, the average and the best average."""
ACTIVATION_COPIES = 4
BASELINE_BYTES_PER_VALUE = 48
SORT_BYTES_PER_ROW = 40
"""For grouping the rows by block."""
MAX_IN_MEMORY_BYTES = 1 << 31
"""Larger training sets are shuffled by block. That changes the batches, so it is a constant."""


def is_in_memory_dataset(row_count: int, fields: Fields, entry_count: float) -> bool:
    """`entry_count` is the mean number of a row's values in list-valued fields."""
    return FLOAT_BYTES * row_count * (len(fields.names) + entry_count + 1) <= MAX_IN_MEMORY_BYTES


def fits_on_gpu(
    variant: Variant, fields: Fields, row_count: int, row_bytes: int, hardware: Hardware
) -> bool:
    """Whether the GPU's free memory holds all training rows and twice the model's estimate."""
    if hardware.device.type != "cuda":
        return False
    reserved_bytes = 2 * sum(estimate_memory(variant, fields, row_count, 0).values())
    dataset_bytes = row_count * (row_bytes + SORT_BYTES_PER_ROW)
    return dataset_bytes + reserved_bytes <= torch.cuda.mem_get_info()[0]


def estimate_memory(
    variant: Variant,
    fields: Fields,
    train_row_count: int,
    validation_row_count: int,
    entry_count: float = 0,
) -> dict[str, float]:
    """Return estimates in bytes, each under the remedy that reduces it."""
    field_count = len(fields.names)
    if variant.spec.reads_setting("train.baseline_rows"):
        if config := variant.spec.config_class and variant.get_model_config():
            pair_count = math.comb(len(fields.categorical), 2)
            field_count += min(getattr(config, "max_crosses", 0), pair_count)
        value_count = (field_count + entry_count) * (train_row_count + validation_row_count)
        remedy = f"reduce train.baseline_rows (currently {variant.train.baseline_rows})"
        return {remedy: BASELINE_BYTES_PER_VALUE * value_count}

    field_row_counts = FieldLookup(fields, is_linear=False, shares_rows=True).field_row_counts
    field_sizes = resolve_field_sizes(variant, fields, field_row_counts)
    weight_count, activation_count = _count_weights_and_activations(variant, field_sizes, fields)
    activation_count += math.ceil(entry_count) * max(field_sizes)
    batch_size = min(variant.train.resolve_plan(train_row_count).batch_size, train_row_count)

    table_floats = TABLE_COPIES * sum(field_row_counts) * (max(field_sizes) + 1)
    network_floats = NETWORK_COPIES * weight_count
    activation_floats = ACTIVATION_COPIES * batch_size * activation_count
    row_floats = field_count + entry_count + 3
    train_floats = min(train_row_count * row_floats, MAX_IN_MEMORY_BYTES / FLOAT_BYTES)
    dataset_floats = train_floats + validation_row_count * row_floats

    reduce_dims = f"reduce dims (currently {variant.embedding_dim})"
    float_counts = {
        f"{reduce_dims} or increase preprocess.min_count": table_floats,
        f"{reduce_dims} or the layer sizes under network": network_floats,
        f"reduce train.batch_size (currently {batch_size})": activation_floats,
        "reduce sample.rows or train.keep_negatives": dataset_floats,
    }
    return {remedy: FLOAT_BYTES * count for remedy, count in float_counts.items()}


def _count_weights_and_activations(
    variant: Variant, field_sizes: list[int], fields: Fields
) -> tuple[int, int]:
    """Return the number of the terms' weights, and the number of activations per example."""
    with torch.device("meta"):
        terms = build_terms(variant, field_sizes, fields)
    field_count = len(field_sizes)
    weight_count = sum(parameter.numel() for parameter in terms.parameters())
    activation_count = field_count * max(field_sizes) + sum(
        module.out_features for module in terms.modules() if isinstance(module, torch.nn.Linear)
    )
    for term in variant.spec.terms:
        config = get_term_config(variant, term)
        weight_count += term.count_extra_weights(config, field_count)
        activation_count += term.count_extra_activations(config, field_count)
    return weight_count, activation_count
