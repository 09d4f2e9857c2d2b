"""Simulated labels and model scores for the tests of confidence intervals."""

import numpy as np

from ctrflow.metrics.classification import RocCurve, ScoredRows, sigmoid
from ctrflow.metrics.influences import compute_influences
from ctrflow.metrics.intervals import MetricSamples


def generate_model_scores(
    rng, row_count, noise_scales=(0.5,), *, mean_logit=-1.0, group_size=1, is_weighted=False
):
    """Return one model per noise scale. Each observes the true logit with independent noise."""
    group_count = row_count // group_size
    logits = rng.normal(mean_logit, 1, group_count).repeat(group_size)
    group_effects = rng.normal(0, 1.5 * (group_size > 1), group_count).repeat(group_size)
    labels = (rng.random(row_count) < sigmoid(logits + group_effects)).astype(np.int8)
    weights = rng.uniform(0.2, 3, row_count) if is_weighted else None
    return [
        ScoredRows(labels, sigmoid(logits + rng.normal(0, scale, row_count)), weights)
        for scale in noise_scales
    ]


def compute_samples(rows, groups=None):
    roc = RocCurve.from_scores(rows)
    influences = compute_influences(rows, roc, groups)
    return {
        "auroc": MetricSamples([roc.compute_area()], influences["auroc"]),
        "logloss": MetricSamples([rows.compute_log_loss()], influences["logloss"]),
    }
