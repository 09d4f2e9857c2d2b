import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.dataset import load_examples, predict_logits
from ctrflow.tasks.classification.models import target_encoding
from ctrflow.tasks.classification.models.target_encoding import (
    CROSS_PRIOR_CLICKS,
    FoldedLabels,
    fit_cross_table,
    select_crosses,
)
from ctrflow.tasks.classification.training import train_variant
from ctrflow.testing.planted_data import encode_rows
from ctrflow.training.device import CPU

FIELDS = np.array([[0, 2, 2], [0, 1, 2]])


def generate_cell_labels(rng, codes):
    """Each combination of `codes` has a random click rate, so that no single field has one."""
    rates = rng.choice([0.05, 0.95], codes.max(0) + 1)
    return (rng.random(len(codes)) < rates[tuple(codes.T)]).astype(np.float32)


@pytest.fixture
def rows_and_codes():
    rng = np.random.default_rng(0)
    labels, weights = (rng.random(120) < 0.3).astype(np.float32), rng.uniform(0.5, 2, 120)
    return FoldedLabels.from_labels(labels, weights, 0), rng.integers(
        4, size=(120, 3), dtype=np.int32
    )


def test_values_match_a_loop_over_the_rows_of_other_folds(rows_and_codes):
    rows, codes = rows_and_codes
    mean_rate = np.average(rows.labels, weights=rows.weights)
    prior_weight = CROSS_PRIOR_CLICKS / mean_rate

    def compute_values(row_codes, mask):
        values = []
        for fields in FIELDS:
            weights = rows.weights * mask * (codes[:, fields] == row_codes[fields]).all(1)
            clicks = weights @ rows.labels + prior_weight * mean_rate
            values += [clicks / (weights.sum() + prior_weight), weights.sum()]
        return values

    table, out_of_fold = fit_cross_table(codes, FIELDS, rows)
    expected = [compute_values(x, rows.folds != k) for x, k in zip(codes, rows.folds, strict=True)]
    assert out_of_fold == pytest.approx(np.array(expected), abs=1e-5)
    new_codes = np.concatenate([codes[:20], codes[:20] + 2])
    expected = [compute_values(row_codes, True) for row_codes in new_codes]
    assert table.look_up(new_codes) == pytest.approx(np.array(expected), abs=1e-5)


def test_table_has_only_the_most_frequent_combinations(rows_and_codes, monkeypatch):
    rows, codes = rows_and_codes
    complete = fit_cross_table(codes, FIELDS[:1], rows)[0].values[:, 1]
    monkeypatch.setattr(target_encoding, "MAX_KEYS_PER_CROSS", 5)
    bounded = fit_cross_table(codes, FIELDS[:1], rows)[0].values[:-1, 1]
    assert sorted(bounded) == sorted(complete)[-5:]


def test_planted_pair_is_selected_first():
    rng = np.random.default_rng(0)
    codes = rng.integers(20, size=(4000, 6), dtype=np.int32)
    rows = FoldedLabels.from_labels(generate_cell_labels(rng, codes[:, [1, 4]]), None, 0)
    assert select_crosses(codes, np.full(4000, 0.5), rows, 1).tolist() == [[1, 4, 4]]


def test_gbdt_learns_a_cross_of_large_vocabularies_only_with_crosses(tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=(8000, 2))
    frame = pd.DataFrame(codes, columns=["a", "b"]).assign(label=generate_cell_labels(rng, codes))
    encoded = encode_rows(frame, tmp_path, categorical=["a", "b"])
    test, aurocs = load_examples(encoded, "test", CPU), []
    for max_crosses in (0, 1):
        network = {"gbdt": {"max_crosses": max_crosses, "max_trees": 40}}
        model, record = train_variant(encoded, Variant(model="gbdt", network=network))
        aurocs.append(roc_auc_score(test.targets, predict_logits(model, test.features)))
    assert aurocs[0] < 0.65 < 0.85 < aurocs[1]
    assert record.training.exhausted_limit == "network.gbdt.max_trees=40"
