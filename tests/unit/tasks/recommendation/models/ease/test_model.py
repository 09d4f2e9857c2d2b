"""EASE against a worked example and ridge regression."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from torch.testing import assert_close

from ctrflow.tasks.recommendation.models.ease import model as ease
from ctrflow.tasks.recommendation.models.ease.model import EaseRanker, EaseSolver, SolverRanker
from ctrflow.training.device import CPU
from tests.support.events import create_histories


def create_solver(interactions):
    return EaseSolver(csr_array(np.array(interactions, np.float32)), CPU)


def test_weights_equal_a_worked_example():
    solver = create_solver([[1, 1, 0], [1, 1, 0], [0, 1, 1], [0, 1, 1]])
    solver.invert_gram(1)
    expected = [[0, 2 / 3, -4 / 11], [6 / 11, 0, 6 / 11], [-4 / 11, 2 / 3, 0]]
    assert_close(solver.compute_weights(), torch.tensor(expected))


@pytest.mark.parametrize("block_size", [1, 5, 256])
def test_weights_equal_ridge_regression_after_other_penalties(monkeypatch, block_size):
    monkeypatch.setattr(ease, "BLOCK_SIZE", block_size)
    interactions = (np.random.default_rng(0).random((60, 13)) < 0.3).astype(float)
    expected = np.zeros((13, 13))
    for item in range(13):
        is_other = np.arange(13) != item
        ridge = Ridge(3, fit_intercept=False).fit(interactions[:, is_other], interactions[:, item])
        expected[is_other, item] = ridge.coef_
    solver, histories = create_solver(interactions), create_histories([0, 4, 4], [12, 99], [])
    for l2 in (50, 0.5, 3):
        solver.invert_gram(l2)
    solver_scores = SolverRanker(solver).compute_scores(histories)
    weights = solver.compute_weights()
    assert weights.numpy() == pytest.approx(expected, abs=1e-5)
    expected_scores = torch.stack([weights[0] + weights[4], weights[12], torch.zeros(13)])
    assert_close(solver_scores, expected_scores)
    assert_close(EaseRanker(weights).compute_scores(histories), expected_scores)
