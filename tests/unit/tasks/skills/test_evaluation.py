import math

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from ctrflow.tasks.skills.evaluation import compute_posting_metrics


def test_posting_metrics_match_scikit_learn_and_their_formulas():
    postings, labels = np.array([0] * 6 + [1, 1, 2]), np.array([0, 1, 0, 0, 1, 1, 0, 1, 0])
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.1, 0.2, 0.3, 0.5])
    metrics = compute_posting_metrics(postings, labels, scores)
    assert metrics["precision_at_1"] == pytest.approx([0, 1, math.nan], nan_ok=True)
    assert metrics["precision_at_5"] == pytest.approx([2 / 5, 1 / 2, math.nan], nan_ok=True)
    assert metrics["ndcg_at_5"][0] == pytest.approx(ndcg_score([labels[:6]], [scores[:6]], k=5))
