from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from ctrflow.metrics.classification import sigmoid
from ctrflow.tasks.classification.config import EvaluateConfig
from ctrflow.tasks.classification.evaluation import evaluate_logits
from ctrflow.tasks.classification.records import Explanation
from ctrflow.tasks.classification.report import field_panels, panels
from ctrflow.tasks.classification.report.field_panels import MAX_LABEL_LENGTH, shorten_labels

ROW_COUNT = 1000
LOGITS = np.random.default_rng(0).normal(-1, 1, ROW_COUNT)
SCORES = sigmoid(LOGITS)
LABELS = (np.random.default_rng(1).random(ROW_COUNT) < SCORES).astype(np.int8)


@pytest.fixture(scope="module")
def result():
    """An uncalibrated evaluation whose validation and test rows are both LABELS and LOGITS."""
    splits = ["val"] * ROW_COUNT + ["test"] * ROW_COUNT
    table = pa.table({"split": splits, "label": np.tile(LABELS, 2), "logit": np.tile(LOGITS, 2)})
    evaluation, _ = evaluate_logits(table, EvaluateConfig(calibrate=False))
    return SimpleNamespace(variant=SimpleNamespace(model="fm"), evaluation=evaluation)


@pytest.fixture
def axes():
    return Figure().add_subplot()


def test_score_histograms_are_the_class_densities(axes, result):
    panels.draw_scores(axes, result, limit=1.0)
    for label, histogram in zip((0, 1), axes.patches, strict=True):
        expected, _ = np.histogram(SCORES[label == LABELS], bins=40, range=(0, 1), density=True)
        assert histogram.get_data().values == pytest.approx(expected)
    assert axes.lines[0].get_xdata()[0] == result.evaluation.test.threshold


def test_reliability_diagram_matches_scikit_learn_with_wilson_intervals(axes, result):
    panels.draw_equal_mass_reliability(axes, result)
    click_rates, predictions = calibration_curve(LABELS, SCORES, n_bins=10, strategy="quantile")
    _, curve = axes.lines
    assert curve.get_xydata() == pytest.approx(np.column_stack([predictions, click_rates]))
    for error_bar, click_rate in zip(axes.collections[0].get_segments(), click_rates, strict=True):
        expected = binomtest(round(click_rate * 100), 100).proportion_ci(method="wilson")
        assert error_bar[:, 1] == pytest.approx(tuple(expected), abs=1e-5)


def test_roc_curve_encloses_the_auroc_and_marks_the_threshold(axes, result):
    panels.draw_roc_curves(axes, [result])
    _, curve, marker = axes.lines
    area = np.trapezoid(curve.get_ydata(), curve.get_xdata())
    assert area == pytest.approx(roc_auc_score(LABELS, SCORES), abs=0.001)
    is_predicted = result.evaluation.test.threshold <= SCORES
    expected_rates = [is_predicted[label == LABELS].mean() for label in (0, 1)]
    assert marker.get_xydata()[0] == pytest.approx(expected_rates)


def test_importance_map_sorts_fields_and_annotates_only_significant_cells(axes):
    explanation = Explanation(
        fields=["noisy", "a_very_very_long_field_name", "weak"],
        importance=[0.004, 0.012, 0.002],
        importance_error=[0.003, 0.001, 0.0005],
        interactions={},
    )
    field_panels.draw_importance(axes, {"fm-s0": explanation})
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert labels == ["a_very_ver…_field_name", "noisy", "weak"]
    assert axes.images[0].get_array().tolist() == [[12, 4, 2]]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (0, 0): "12",
        (2, 0): "2.0",
    }


def test_long_field_names_get_distinct_labels():
    names = ["short", "user_clicks_in_the_last_7_days", "user_clicks_in_the_last_30_days"]
    names += [f"{'x' * 30}{middle}{'y' * 30}" for middle in "ab"]
    labels = shorten_labels(names)
    assert labels[:2] == ["short", "user_click…last_7_days"]
    assert len(set(labels)) == len(names)
    assert max(map(len, labels)) <= MAX_LABEL_LENGTH
