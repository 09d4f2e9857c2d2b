"""Recall and NDCG against worked cases, scikit-learn and exhaustive enumeration."""

import math
from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from ctrflow.metrics.ranking import TargetRanks, compute_chance_values


def test_metrics_equal_worked_cases():
    lists = np.array([[5, 2, 7], [1, 0, -1], [3, 4, 9]])
    queries, targets = np.array([0, 0, 0, 0, 1, 2, 2]), np.array([2, 6, 7, 8, 1, 0, 1])
    ranks = TargetRanks.from_ranked_lists(lists, queries, targets)
    assert ranks.compute_metric("recall_at_2") == pytest.approx([1 / 2, 1, 0])
    assert ranks.compute_metric("recall_at_20") == pytest.approx([2 / 4, 1, 0])
    second_gain, third_gain = 1 / math.log2(3), 1 / 2
    first_ndcg = (second_gain + third_gain) / (1 + second_gain + third_gain)
    assert ranks.compute_metric("ndcg_at_3") == pytest.approx([first_ndcg, 1, 0])
    subset = ranks.select_targets(np.array([0, 1, 1, 0, 0, 0, 1], bool))
    assert subset.compute_metric("recall_at_3").tolist() == [0.5, 0]


def test_ndcg_equals_scikit_learn():
    rng = np.random.default_rng(0)
    scores, is_target = rng.random((40, 30)), rng.random((40, 30)) < 0.2
    is_target[:, 0] |= ~is_target.any(1)
    ranks = TargetRanks.from_ranked_lists(np.argsort(-scores), *is_target.nonzero())
    expected = ndcg_score(is_target, scores, k=10)
    assert ranks.compute_metric("ndcg_at_10").mean() == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["recall_at_1", "recall_at_3", "ndcg_at_3", "ndcg_at_100"])
def test_chance_value_is_the_mean_over_all_permutations(metric):
    lists = np.array(list(permutations(range(5))))
    queries, targets = np.arange(len(lists)).repeat(2), np.tile([0, 1], len(lists))
    expected = TargetRanks.from_ranked_lists(lists, queries, targets).compute_metric(metric).mean()
    assert compute_chance_values(metric, np.array([2]), np.array([5])) == pytest.approx([expected])
