import numpy as np
import pytest
from matplotlib.figure import Figure

from ctrflow.config.training import ValidationRecord
from ctrflow.report import comparison_panels
from ctrflow.report.style import ModelStyle
from tests.support.results import compare_results, make_result

get_model_style = {"a": ModelStyle("red"), "b": ModelStyle("green"), "c": ModelStyle("blue")}.get


@pytest.fixture
def axes():
    return Figure().add_subplot()


def get_lines(axes, color):
    return [line for line in axes.lines if line.get_color() == color]


def test_differences_show_intervals_that_are_pale_for_ties(axes, tmp_path):
    results = [make_result("a"), make_result("b", 1.1, rmse=1.01), make_result("c", 1.2, rmse=1.2)]
    rows = compare_results(results, tmp_path).variant_rows
    comparison_panels.draw_differences(axes, rows, "rmse", True, get_model_style)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a-s0", "b-s0", "c-s0"]
    for index, color, value, is_tied in ((1, "green", 0.01, True), (2, "blue", 0.2, False)):
        interval, marker = get_lines(axes, color)
        difference = rows[index].differences["rmse"]
        assert list(interval.get_xdata()) == [difference.low, difference.high]
        assert marker.get_xydata()[0] == pytest.approx([value, index])
        assert (marker.get_markerfacecolor(), marker.get_alpha() < 1) == (color, is_tied)


def test_cost_is_plotted_against_the_primary_metric(axes):
    comparison_panels.draw_cost(axes, [make_result("a", rmse=1.25)], "parameters", get_model_style)
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[1000, 1.25]]]


def test_metric_by_setting_averages_seeds_and_fixes_the_other_settings(axes):
    results = [
        make_result("a", rmse=1.0, size=16, l2=1),
        make_result("a", rmse=1.2, size=16, l2=1, seed=1),
        make_result("a", rmse=1.4, size=4, l2=1),
        make_result("a", rmse=9.0, size=4, l2=2),
        make_result("b", rmse=1.5),
    ]
    comparison_panels.draw_metric_by_setting(axes, results, "size", "rmse", get_model_style)
    assert [label.get_text() for label in axes.get_xticklabels()] == ["4", "16"]
    seeds, means = get_lines(axes, "red")
    assert list(seeds.get_ydata()) == [1.0, 1.2, 1.4]
    assert means.get_xydata() == pytest.approx(np.array([[0, 1.4], [1, 1.1]]))
    (horizontal_line,) = get_lines(axes, "green")
    assert list(horizontal_line.get_ydata()) == [1.5, 1.5]


def test_learning_curve_restores_the_sign_of_a_minimised_metric_and_marks_the_best(axes):
    history = [
        ValidationRecord(epoch=epoch, train_loss=1, val_loss=1, val_score=-rmse, seconds=1)
        for epoch, rmse in ((1, 1.3), (2, 1.1), (3, 1.2))
    ]
    results = [make_result("a", history=history), make_result("b")]
    comparison_panels.draw_learning_curves(axes, results, "val_score", get_model_style)
    (curve,) = axes.lines
    assert curve.get_xydata().tolist() == [[1, 1.3], [2, 1.1], [3, 1.2]]
    assert curve.get_markevery() == [1]
