import numpy as np
import pytest
from sklearn import metrics

from ctrflow.metrics.classification import RocCurve, ScoredRows
from ctrflow.metrics.click_metrics import ClickMetrics


def compute_metrics(labels, scores, weights=None, groups=None):
    rows = ScoredRows(np.asarray(labels, np.int8), np.asarray(scores, float), weights)
    return ClickMetrics.from_scores(rows, RocCurve.from_scores(rows), groups)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_direct_computations(seed, is_weighted):
    rng = np.random.default_rng(seed)
    scores = rng.integers(1, 20, 300) / 20
    labels, groups = rng.random(300) < scores / 2, rng.integers(40, size=300)
    weights = rng.integers(1, 4, 300) if is_weighted else np.ones(300, int)
    actual = compute_metrics(labels, scores, weights.astype(float) if is_weighted else None, groups)

    labels, scores, groups = (np.repeat(values, weights) for values in (labels, scores, groups))
    masks = [mask for group in range(40) if len(set(labels[mask := groups == group])) == 2]
    aurocs = [metrics.roc_auc_score(labels[mask], scores[mask]) for mask in masks]
    top_count, cutoff = len(labels) / 10, np.sort(scores)[-int(np.ceil(len(labels) / 10))]
    tied_count = top_count - np.sum(scores > cutoff)
    top_clicks = labels[scores > cutoff].sum() + tied_count * labels[scores == cutoff].mean()
    constant_loss = metrics.log_loss(labels, np.full(len(labels), labels.mean()))
    assert actual.model_dump() == pytest.approx(
        {
            "gauc": np.average(aurocs, weights=[mask.sum() for mask in masks]),
            "normalized_entropy": metrics.log_loss(labels, scores) / constant_loss,
            "calibration_ratio": scores.sum() / labels.sum(),
            "pr_auc": metrics.average_precision_score(labels, scores),
            "lift_at_10": top_clicks / top_count / labels.mean(),
        }
    )


def test_constant_prediction_has_no_lift_and_one_class_groups_have_no_gauc():
    actual = compute_metrics([0, 0, 0, 1], [0.25] * 4, groups=np.array([0, 0, 1, 2]))
    assert (actual.lift_at_10, actual.normalized_entropy) == pytest.approx((1, 1))
    assert actual.gauc is None
