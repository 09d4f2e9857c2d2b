"""Check the coverage of confidence intervals by simulation."""

import numpy as np
import pytest

from ctrflow.metrics.classification import ScoredRows
from ctrflow.metrics.intervals import MetricSamples, estimate_difference, estimate_metric
from tests.support.scored_rows import compute_samples, generate_model_scores

SIMULATION_COUNT = 1000
# With a true coverage of 95%, about one test in a thousand falls outside this tolerance.
EXPECTED_COVERAGE = pytest.approx(0.95, abs=0.023)


def is_in_interval(estimate, value):
    return estimate.low < value < estimate.high


@pytest.mark.parametrize(
    "settings",
    [{}, {"mean_logit": -4.3}, {"is_weighted": True}, {"group_size": 20}],
    ids=["default", "2% clicks", "weights", "groups"],
)
def test_intervals_have_95_percent_coverage(settings):
    rng, row_count = np.random.default_rng(1), 2000
    groups = np.arange(row_count) // settings.get("group_size", 1)
    populations = generate_model_scores(rng, 2_000_000, (0.5, 1), **settings)
    true_first, true_second = map(compute_samples, populations)
    is_covered = []
    for _ in range(SIMULATION_COUNT):
        models = generate_model_scores(rng, row_count, (0.5, 1), **settings)
        first, second = (compute_samples(rows, groups) for rows in models)
        is_covered.append([])
        for metric, samples in first.items():
            true_value = true_first[metric].values[0]
            true_difference = true_second[metric].values[0] - true_value
            estimate = estimate_metric(metric, samples.values[0], samples.influence)
            difference = estimate_difference(second[metric], samples, comparison_count=1)
            is_covered[-1] += [
                is_in_interval(estimate, true_value),
                is_in_interval(difference, true_difference),
            ]
    assert list(np.mean(is_covered, axis=0)) == [EXPECTED_COVERAGE] * 4


def test_familywise_error_rate_among_equal_models_is_near_5_percent():
    rng, has_false_positive = np.random.default_rng(2), []
    for _ in range(SIMULATION_COUNT):
        models = generate_model_scores(rng, 500, [0.7] * 9)
        reference, *others = (compute_samples(rows)["auroc"] for rows in models)
        differences = [estimate_difference(samples, reference, len(others)) for samples in others]
        has_false_positive.append(
            not all(is_in_interval(difference, 0) for difference in differences)
        )
    assert 0.02 < np.mean(has_false_positive) < 0.065


def test_difference_interval_includes_the_variance_between_seeds():
    rng = np.random.default_rng(3)

    def generate_samples():
        influence = rng.normal(0, 1e-4, 100)
        return MetricSamples(0.7 + influence.sum() + rng.normal(0, 0.003, 3), influence)

    is_covered = [
        is_in_interval(
            estimate_difference(generate_samples(), generate_samples(), comparison_count=1), 0
        )
        for _ in range(SIMULATION_COUNT)
    ]
    assert np.mean(is_covered) == EXPECTED_COVERAGE


def test_identical_and_perfect_models_have_zero_width_intervals():
    rows = ScoredRows(np.int8([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9]))
    samples = compute_samples(rows)["auroc"]
    estimate = estimate_metric("auroc", 1.0, samples.influence)
    assert estimate.model_dump() == {"value": 1, "low": 1, "high": 1}
    assert estimate_difference(samples, samples, 3).model_dump() == {
        "value": 0,
        "low": 0,
        "high": 0,
    }
