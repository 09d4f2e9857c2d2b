import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from ctrflow.training.validation_metrics import compute_validation_metrics


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("decimals", [0, 1, 7])
def test_validation_metrics_equal_scikit_learn(is_weighted, decimals):
    rng = np.random.default_rng(decimals)
    logits = (3 * rng.standard_normal(500)).round(decimals).astype(np.float32)  # Rounding ties.
    labels = (rng.logistic(size=500) < logits / 2 - 1).astype(np.float32)
    weights = rng.integers(4, size=500).astype(np.float32) / 2 if is_weighted else None
    tensors = (
        None if array is None else torch.tensor(array) for array in (logits, labels, weights)
    )
    expected = [
        metric(labels, expit(logits.astype(float)), sample_weight=weights)
        for metric in (log_loss, roc_auc_score)
    ]
    assert compute_validation_metrics(*tensors).tolist() == pytest.approx(expected, abs=1e-9)


def test_nan_logit_gives_nan_log_loss():
    logits, labels = torch.tensor([0.5, torch.nan]), torch.tensor([0.0, 1.0])
    assert compute_validation_metrics(logits, labels, None)[0].isnan()
