import numpy as np
import pytest

from ctrflow.metrics.classification import (
    BinaryMetrics,
    RocCurve,
    ScoredRows,
    assign_equal_mass_bins,
)
from tests.support.steps import compute_scikit_learn_metrics, compute_scikit_learn_threshold


def compute_metrics(rows, threshold=None):
    roc = RocCurve.from_scores(rows)
    return BinaryMetrics.from_scores(rows, roc, threshold or roc.find_youden_threshold())


def generate_labels_and_scores(seed, row_count=500):
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, rng.uniform(1, 4), row_count)
    return (rng.random(row_count) < scores**1.3).astype(np.int8), scores


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("decimals", [1, 2, 15])
def test_metrics_match_scikit_learn(seed, decimals):
    labels, scores = generate_labels_and_scores(seed)
    scores = scores.round(decimals)  # Ties, bin edges, and scores of exactly 0 and 1.
    expected = compute_scikit_learn_metrics(
        labels, scores, compute_scikit_learn_threshold(labels, scores)
    )
    assert compute_metrics(ScoredRows(labels, scores)).model_dump() == pytest.approx(
        expected, abs=1e-12
    )


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_equivalent_to_repeated_rows(seed):
    labels, scores = generate_labels_and_scores(seed)
    counts = np.random.default_rng(seed).integers(1, 4, len(labels))
    weighted = compute_metrics(ScoredRows(labels, scores, counts.astype(float)))
    repeated = compute_metrics(ScoredRows(labels.repeat(counts), scores.repeat(counts)))
    assert weighted.model_dump() == pytest.approx(repeated.model_dump(), abs=1e-12)


def test_threshold_above_every_score_gives_zero_precision():
    metrics = compute_metrics(ScoredRows(*generate_labels_and_scores(0)), threshold=2)
    assert (metrics.tp, metrics.fp, metrics.precision, metrics.f1) == (0, 0, 0, 0)


def generate_rare_clicks(row_count=20_000):
    """About 1% clicks, with scores that are unbiased but have twice the true spread."""
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.005, 0.015, row_count)
    labels = (rng.random(row_count) < probabilities).astype(np.int8)
    scores = 2 * probabilities - 0.01
    return ScoredRows(labels, scores * labels.mean() / scores.mean())


def test_equal_mass_ece_detects_miscalibration_at_a_1_percent_click_rate():
    metrics = compute_metrics(generate_rare_clicks())
    assert metrics.ece_equal_width < 1e-12
    assert 0.0015 < metrics.ece < 0.004


def test_equal_mass_bins_have_equal_weight_at_any_scale_and_do_not_split_ties():
    labels, scores, _ = generate_rare_clicks()
    scores, weights = scores.round(5), 1 + 1000 * scores
    weights[:50] = 0
    rows = ScoredRows(labels, scores, weights)
    bins = assign_equal_mass_bins(rows, RocCurve.from_scores(rows))
    assert np.bincount(bins, weights) / weights.sum() == pytest.approx([0.1] * 10, abs=0.003)
    assert len(set(zip(scores, bins, strict=True))) == len(set(scores))
    rescaled = rows._replace(weights=weights / 2**30)
    assert np.array_equal(assign_equal_mass_bins(rescaled, RocCurve.from_scores(rescaled)), bins)
