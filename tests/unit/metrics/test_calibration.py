import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ctrflow.metrics.calibration import Calibrator
from ctrflow.metrics.classification import (
    ReliabilityBins,
    ScoredRows,
    assign_equal_width_bins,
    sigmoid,
)


def generate_labels_and_logits(seed, row_count):
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 1.3, row_count)
    return (rng.random(row_count) < sigmoid(logits)).astype(np.int8), logits


def test_calibration_on_few_rows_is_platt_scaling():
    labels, logits = generate_labels_and_logits(0, 4000)
    raw_logits = 2 * logits + 1
    expected = (
        LogisticRegression(alpha=0)
        .fit(raw_logits[:, None], labels)
        .predict_proba(raw_logits[:, None])
    )
    actual = Calibrator.fit(ScoredRows(labels, raw_logits)).compute_probabilities(raw_logits)
    assert actual == pytest.approx(expected[:, 1], abs=0.002)


@pytest.mark.parametrize(
    "distort",
    [lambda z: 3 * z - 2, lambda z: np.where(z > -1, 4 * z + 3, z), lambda z: np.arcsinh(2 * z)],
    ids=["scaled", "piecewise", "compressed"],
)
def test_calibration_corrects_a_distortion_on_held_out_rows(distort):
    (labels, logits), (new_labels, new_logits) = (
        generate_labels_and_logits(1, 100_000),
        generate_labels_and_logits(2, 100_000),
    )
    calibrated = Calibrator.fit(ScoredRows(labels, distort(logits))).compute_probabilities(
        distort(new_logits)
    )
    distorted = ScoredRows(new_labels, sigmoid(distort(new_logits)))
    assert (
        ReliabilityBins.from_bins(distorted, assign_equal_width_bins(distorted.scores)).error > 0.03
    )
    assert np.abs(calibrated - sigmoid(new_logits)).mean() < 0.008


@pytest.mark.parametrize("sign", [1, -1])
def test_calibration_is_strictly_increasing(sign):
    labels, logits = generate_labels_and_logits(3, 30_000)
    calibrator = Calibrator.fit(ScoredRows(labels, sign * logits))
    assert (np.diff(calibrator.compute_probabilities(np.linspace(-9, 9, 1000))) > 0).all()


def test_separable_rows_give_smoothed_probabilities():
    calibrator = Calibrator.fit(ScoredRows(np.int8([0, 0, 1, 1]), np.array([-1.0, -1, 1, 1])))
    assert calibrator.compute_probabilities(np.array([-1.0, 1])) == pytest.approx(
        [1 / 6, 5 / 6], abs=1e-4
    )


def test_weights_are_equivalent_to_repeated_rows():
    labels, logits = generate_labels_and_logits(4, 1500)
    counts = np.where(labels, 1, 3)
    weighted = Calibrator.fit(ScoredRows(labels, logits, counts.astype(float)))
    repeated = Calibrator.fit(ScoredRows(labels.repeat(counts), logits.repeat(counts)))
    assert weighted.compute_probabilities(logits) == pytest.approx(
        repeated.compute_probabilities(logits), abs=1e-3
    )
