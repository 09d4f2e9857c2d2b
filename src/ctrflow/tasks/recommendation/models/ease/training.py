"""Fit EASE, and select its L2 penalty on validation users."""

import math

import numpy as np
from scipy.sparse import csr_array

from ctrflow.arrays import FloatArray
from ctrflow.progress import report_progress
from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import EncodedDataset
from ctrflow.tasks.recommendation.fit_result import FitResult
from ctrflow.tasks.recommendation.models.ease.model import EaseRanker, EaseSolver, SolverRanker
from ctrflow.tasks.recommendation.models.ease.spec import EASE_BYTES_PER_ITEM_PAIR
from ctrflow.tasks.recommendation.models.hyperparameter_search import search_hyperparameter
from ctrflow.tasks.recommendation.schema import TRAIN
from ctrflow.training.device import Hardware
from ctrflow.training.memory_check import require_memory

INITIAL_L2, L2_FACTOR = 250.0, 2.5
USABLE_MEMORY_FRACTION = 0.9
SUGGESTED_MEMORY_FRACTION = 0.7
"""The fraction of the limit that the `network.max_items` suggested in an error would use."""


def fit_ease(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[EaseRanker]:
    config, training_item_count = variant.network, dataset.catalogue.candidates[TRAIN]
    item_count = min(config.max_items or training_item_count, training_item_count)
    require_ease_memory(item_count, hardware)
    require_ease_memory(item_count, Hardware())  # The Gram matrix is computed on the CPU.
    report_progress("computing the Gram matrix")
    solver = EaseSolver(_build_interactions(dataset, item_count), hardware.device)

    def compute_user_scores(l2: float) -> FloatArray:
        report_progress(f"evaluating l2 = {l2:g}")
        solver.invert_gram(l2)
        return dataset.evaluate_ranker(SolverRanker(solver), dataset.validation_subset)

    if config.l2 == "auto":
        l2 = search_hyperparameter(compute_user_scores, INITIAL_L2, L2_FACTOR)
    else:
        l2 = config.l2
    report_progress(f"solving with l2 = {l2:g}")
    solver.invert_gram(l2)
    weights = solver.compute_weights()
    return FitResult(
        EaseRanker(weights),
        weights={"weights": weights},
        parameter_count=item_count * (item_count - 1),
        resolved_hyperparameters={"l2": l2, "items": item_count},
    )


def fit_non_negative_ease(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[EaseRanker]:
    """Fit EASE, then set its negative weights to zero."""
    result = fit_ease(dataset, variant, hardware)
    result.model.weights.clamp_(min=0)  # In place: `result.weights` has the same tensor.
    return result


def require_ease_memory(item_count: int, hardware: Hardware) -> None:
    """Raise InputError, with a `network.max_items` that fits, if `item_count` items do not."""
    bytes_per_pair = EASE_BYTES_PER_ITEM_PAIR[hardware.device.type]
    pair_count = SUGGESTED_MEMORY_FRACTION * hardware.get_memory_limit() / bytes_per_pair
    max_items = int(float(f"{math.sqrt(pair_count):.2g}"))  # Two significant digits.
    remedy = (
        f"use the model elsa, or set network.max_items={max_items} to keep the most popular of "
        f"{item_count:,} items"
    )
    require_memory(
        {remedy: bytes_per_pair * item_count**2}, hardware, usable_fraction=USABLE_MEMORY_FRACTION
    )


def _build_interactions(dataset: EncodedDataset, item_count: int) -> csr_array:
    """Return the binary (users, items) matrix of the training events of the first items."""
    log = dataset.log
    mask = log.is_training & (log.items < item_count)
    ones = np.ones(np.count_nonzero(mask), np.float32)
    shape = (dataset.catalogue.trained_users, item_count)
    return csr_array((ones, (log.users[mask], log.items[mask])), shape).sign()
