import numpy as np
import pyarrow as pa
import pytest

from ctrflow.metrics.classification import sigmoid
from ctrflow.tasks.classification.config import EvaluateConfig
from ctrflow.tasks.classification.evaluation import evaluate_logits


@pytest.mark.parametrize("calibrate", [False, True])
def test_threshold_is_selected_on_validation_rows_after_calibration(calibrate):
    logits = np.array([1.0, 2, 3, 4, 2, 6, 7, 8])
    table = pa.table(
        {"split": ["val"] * 4 + ["test"] * 4, "label": np.int8([0, 0, 1, 1] * 2), "logit": logits}
    )
    evaluation, _ = evaluate_logits(table, EvaluateConfig(calibrate=calibrate))
    compute_probabilities = evaluation.calibrator.compute_probabilities if calibrate else sigmoid
    test = evaluation.test
    assert test.threshold == compute_probabilities(logits)[2]
    assert (test.tp, test.fp, test.tn, test.fn) == (2, 1, 1, 0)
