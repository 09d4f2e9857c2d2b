import numpy as np
import pytest
from sklearn.metrics import log_loss

from ctrflow.metrics.classification import sigmoid
from ctrflow.tasks.classification.blending import (
    FOLD_COUNT,
    ROUND_COUNT,
    assign_folds,
    blend_logits,
    select_weights,
)


@pytest.mark.parametrize("seed", range(3))
def test_weights_match_a_greedy_loop_over_the_log_loss(seed):
    rng = np.random.default_rng(seed)
    logits, row_weights = rng.normal(size=200), rng.uniform(0.1, 3, 200)
    labels = rng.random(200) < sigmoid(logits)
    probabilities = sigmoid(logits + rng.normal(size=(3, 200)) * [[0.8], [1], [3]])

    def compute_loss(picks):
        return log_loss(labels, probabilities[picks].mean(0), sample_weight=row_weights)

    rounds = [[]]
    for _ in range(ROUND_COUNT):
        rounds.append(min(([*rounds[-1], index] for index in range(3)), key=compute_loss))
    best = min(rounds[1:], key=compute_loss)
    weights = select_weights(np.where(labels, probabilities, 1 - probabilities), row_weights)
    assert weights == pytest.approx(np.bincount(best, minlength=3) / len(best))


def test_blend_is_the_mean_probability_and_finite_for_extreme_logits():
    logits = np.array([[-1, 0.5, 900, -900], [2, 0.1, 800, -800]])
    blended = blend_logits(zip(logits, [0.25, 0.75], strict=True))
    assert sigmoid(blended) == pytest.approx([0.25, 0.75] @ sigmoid(logits))
    assert np.isfinite(blended).all()


def test_folds_are_stratified_or_assigned_by_group():
    labels = (np.arange(1000) < 50).astype(np.int8)
    assert np.bincount(assign_folds(labels, None, 0), labels).tolist() == [10] * FOLD_COUNT
    groups = np.arange(1000) % 37 * 3
    folds = assign_folds(labels, groups, 0)
    assert len(set(zip(groups, folds, strict=True))) == 37
    assert set(folds) == set(range(FOLD_COUNT))
