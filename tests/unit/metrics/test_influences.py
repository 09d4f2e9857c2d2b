import numpy as np
import pytest

from ctrflow.metrics.classification import RocCurve, ScoredRows
from ctrflow.metrics.influences import compare_with_constant, compute_influences
from ctrflow.metrics.intervals import estimate_metric
from tests.support.scored_rows import compute_samples, generate_model_scores


def compute_pair_outcomes(rows):
    """Return 1, 0.5 or 0 for each pair of a positive (axis 0) and a negative (axis 1)."""
    positives, negatives = rows.scores[rows.labels == 1, None], rows.scores[rows.labels == 0]
    return (positives > negatives) + (positives == negatives) / 2


def is_better_than_constant(rows):
    roc = RocCurve.from_scores(rows)
    influence = compute_influences(rows, roc, None)["auroc"]
    auroc = estimate_metric("auroc", roc.compute_area(), influence)
    return compare_with_constant(rows, roc, auroc).low > 0


def test_paired_auroc_variance_matches_delong():
    first, second = (
        rows._replace(scores=rows.scores.round(1))
        for rows in generate_model_scores(np.random.default_rng(0), 400, (0.5, 1))
    )
    differences = compute_pair_outcomes(first) - compute_pair_outcomes(second)
    positive_count, negative_count = differences.shape
    expected = differences.mean(1).var() / positive_count
    expected += differences.mean(0).var() / negative_count
    influence = compute_samples(first)["auroc"].influence
    influence -= compute_samples(second)["auroc"].influence
    assert np.square(influence).sum() == pytest.approx(expected)


@pytest.mark.parametrize(("positive_count", "row_count"), [(1, 8), (2, 200), (60, 200)])
def test_random_scores_rarely_beat_a_constant(positive_count, row_count):
    rng, labels = np.random.default_rng(4), (np.arange(row_count) < positive_count).astype(np.int8)
    verdicts = [
        is_better_than_constant(ScoredRows(labels, rng.random(row_count))) for _ in range(500)
    ]
    assert np.mean(verdicts) < 0.04


def test_informative_scores_beat_a_constant_unless_inverted_or_tied():
    (rows,) = generate_model_scores(np.random.default_rng(5), 300)
    assert is_better_than_constant(rows)
    assert not is_better_than_constant(rows._replace(scores=1 - rows.scores))
    assert not is_better_than_constant(rows._replace(scores=np.full(300, 0.3)))
