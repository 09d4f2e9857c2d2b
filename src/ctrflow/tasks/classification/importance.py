"""Permutation importance and field interactions of a trained model, on validation rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ctrflow.arrays import FloatArray
from ctrflow.metrics.classification import ScoredRows, sigmoid
from ctrflow.progress import report_progress
from ctrflow.tasks.classification.dataset import predict_logits
from ctrflow.tasks.classification.models.base import Classifier
from ctrflow.tasks.classification.records import Explanation
from ctrflow.training.examples import Examples


@torch.no_grad()
def compute_explanation(
    model: Classifier, validation: Examples, field_names: list[str], row_count: int
) -> Explanation:
    """A field's importance is the increase in log loss when its values come from random rows.

    Up to `row_count / 2` rows are sampled from each class and weighted by their inverse sampling
    rate, which keeps the variance low when clicks are rare.
    """
    rng, labels = np.random.default_rng(0), validation.targets.cpu().numpy().astype(np.int8)
    samples, inverse_sampling_rates = [], []
    for label in (0, 1):
        class_indices = np.flatnonzero(labels == label)
        sample_size = min(max(row_count // 2, 1), len(class_indices))
        samples.append(rng.choice(class_indices, sample_size, replace=False))
        inverse_sampling_rates.append(len(class_indices) / sample_size)
    indices = np.concatenate(samples)

    row_weights = np.ones(len(labels))
    if validation.weights is not None:
        row_weights = validation.weights.cpu().numpy().astype(float)
    sampling_weights = np.array(inverse_sampling_rates)[labels[indices]]
    loss_weights = sampling_weights * row_weights[indices] / row_weights.sum()

    features = validation.take_rows(indices).features
    random_indices = rng.choice(len(labels), len(indices), p=row_weights / row_weights.sum())
    random_features = validation.take_rows(random_indices).features

    def compute_losses(*inputs: Any) -> FloatArray:
        probabilities = sigmoid(predict_logits(model, inputs))
        return ScoredRows(labels[indices], probabilities).compute_row_losses()

    original_losses = compute_losses(*features)
    loss_increases: list[FloatArray] = []
    for inputs in _replace_each_field(features, random_features):
        report_progress("explaining", len(loss_increases) / len(field_names))
        loss_increases.append(loss_weights * (compute_losses(*inputs) - original_losses))

    interactions = model.compute_interactions(*random_features)
    return Explanation(
        fields=field_names,
        importance=[increases.sum() for increases in loss_increases],
        importance_error=[
            _compute_standard_error(np.split(increases, [len(samples[0])]))
            for increases in loss_increases
        ],
        interactions={term: matrix.tolist() for term, matrix in interactions.items()},
    )


def _compute_standard_error(strata: Sequence[FloatArray]) -> float:
    """Return the standard error of the sum of a stratified sample."""
    return float(sum(stratum.var() * len(stratum) for stratum in strata) ** 0.5)


def _replace_each_field(
    features: Sequence[Any], replacements: Sequence[Any]
) -> Iterator[Sequence[Any]]:
    """Yield the features with one field replaced. Each is valid until the next is requested."""
    for matrix, new_matrix in zip(features[:2], replacements[:2], strict=True):
        for column, new_column in zip(matrix.unbind(1), new_matrix.unbind(1), strict=True):
            original = column.clone()
            column.copy_(new_column)
            yield features
            column.copy_(original)
    for index in range(2, len(features)):
        yield (*features[:index], replacements[index], *features[index + 1 :])
