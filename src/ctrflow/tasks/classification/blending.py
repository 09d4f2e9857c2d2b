"""Greedy selection of an ensemble's weights (Caruana et al., 2004), and its cross-validation."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ctrflow.arrays import FloatArray
from ctrflow.metrics.classification import Labels, sigmoid

ROUND_COUNT = 25
FOLD_COUNT = 5
MIN_LIKELIHOOD = 1e-15


def select_weights(likelihoods: NDArray[np.floating], row_weights: FloatArray) -> FloatArray:
    """Return each model's share of the picks of the round with the lowest log loss.

    `likelihoods` is (models, rows): the probability that a model gives to a row's label. Each
    round adds the model, repeats allowed, that gives the mean of the picks the lowest log loss.
    """
    likelihoods = likelihoods.astype(np.float32).clip(min=MIN_LIKELIHOOD)
    likelihood_sum = np.zeros(likelihoods.shape[1], np.float32)
    picks, round_losses = [], []
    for pick_count in range(1, ROUND_COUNT + 1):
        losses = [
            -np.sum(np.log((likelihood_sum + values) / pick_count) * row_weights)
            for values in likelihoods
        ]
        picks.append(int(np.argmin(losses)))
        round_losses.append(min(losses))
        likelihood_sum += likelihoods[picks[-1]]
    best_picks = picks[: int(np.argmin(round_losses)) + 1]
    return np.bincount(best_picks, minlength=len(likelihoods)) / len(best_picks)


def assign_folds(labels: Labels, groups: NDArray[np.int64] | None, seed: int) -> NDArray[np.int64]:
    """Return each row's fold. A group is in one fold; without groups, the folds are stratified."""
    rng = np.random.default_rng(seed)
    if groups is not None:
        distinct_groups, group_indices = np.unique(groups, return_inverse=True)
        return rng.permutation(len(distinct_groups))[group_indices] % FOLD_COUNT
    folds = np.empty(len(labels), np.int64)
    folds[np.lexsort((rng.random(len(labels)), labels))] = np.arange(len(labels)) % FOLD_COUNT
    return folds


def blend_logits(members: Iterable[tuple[FloatArray, float | FloatArray]]) -> FloatArray:
    """Return the logit of the weighted mean probability. `members` has (logits, weight) pairs."""
    positive = negative = np.zeros(1)
    for logits, weight in members:
        positive = positive + weight * sigmoid(logits)
        negative = negative + weight * sigmoid(-logits)
    tiny = np.finfo(float).tiny
    blended: FloatArray = np.log(positive + tiny) - np.log(negative + tiny)
    return blended
