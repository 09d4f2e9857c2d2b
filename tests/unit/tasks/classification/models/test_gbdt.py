import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.models.gbdt import BoostedTrees
from ctrflow.tasks.classification.models.gbdt_fit import export_trees


def test_exported_trees_match_scikit_learn():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 4)).round(1).astype(np.float32)
    values[rng.random(values.shape) < 0.2] = np.nan
    labels = np.isnan(values[:, 0]) ^ (values[:, 1] > 0) ^ (rng.random(3000) < 0.2)
    estimator = HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=2).fit(values, labels)
    numeric = [{"name": name, "mean": 0, "deviation": 1, "knots": (0, 1)} for name in "abcd"]
    state = export_trees(estimator, 20) | {"rates": torch.empty(0)}
    model = BoostedTrees(Fields(numeric=numeric, categorical=[]), state)
    actual = model(torch.from_numpy(values), torch.empty(3000, 0, dtype=torch.int32))
    assert actual.numpy() == pytest.approx(estimator.decision_function(values), abs=1e-5)
