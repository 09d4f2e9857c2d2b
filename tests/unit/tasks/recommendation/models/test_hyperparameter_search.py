"""The search for an L2 penalty."""

import math

import numpy as np
import pytest

from ctrflow.tasks.recommendation.models.hyperparameter_search import search_hyperparameter


@pytest.mark.parametrize("optimum", [0.4, 10, 25, 400])
def test_search_ends_within_half_a_step_of_the_optimum(optimum):
    actual = search_hyperparameter(lambda value: np.full(3, -abs(math.log(value / optimum))), 10, 2)
    assert actual == pytest.approx(optimum, rel=0.42)


def test_search_ignores_an_improvement_below_its_standard_error():
    user_slopes = np.array([1.1, -1, 1.1, -1])
    assert search_hyperparameter(lambda value: math.log(value) * user_slopes, 10, 2) == 10
