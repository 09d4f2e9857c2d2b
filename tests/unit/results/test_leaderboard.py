import pytest

from ctrflow.results.leaderboard import compare_with_model
from tests.support.results import compare_results, make_result, write_evaluations


def test_variants_are_ranked_on_validation_and_compared_on_test(tmp_path):
    results = [
        make_result("d", val_rmse=1.3, rmse=0.8),
        make_result("b", val_rmse=1.1, rmse=1.01),
        make_result("a", val_rmse=1.0, rmse=1.0),
        make_result("c", val_rmse=1.2, rmse=1.2),
    ]
    comparison = compare_results(results, tmp_path)
    rows = comparison.variant_rows
    assert [result.model for result in comparison.results] == ["a", "b", "c", "d"]
    assert [row.get_verdict() for row in rows] == ["leader", "tied", "worse", "better"]
    assert [row.get_verdict("mae") for row in rows[1:]] == ["tied"] * 3
    assert [row.differences["rmse"].value for row in rows[1:]] == pytest.approx([0.01, 0.2, -0.2])
    assert comparison.configuration_rows == []


def test_configurations_are_ranked_by_their_mean_over_seeds(tmp_path):
    results = [
        make_result("a", val_rmse=0.9, rmse=1.0, seed=0),
        make_result("a", val_rmse=1.5, rmse=1.4, seed=1),
        make_result("b", val_rmse=1.0, rmse=1.1, seed=0),
        make_result("b", val_rmse=1.1, rmse=1.2, seed=1),
    ]
    comparison = compare_results(results, tmp_path)
    assert comparison.variant_rows[0].name == "a-s0"
    first, second = comparison.leaderboard
    assert (first.name, first.val_score) == ("b", pytest.approx(1.05))
    assert second.metrics_by_seed["rmse"] == [1.0, 1.4]
    assert second.differences["rmse"].value == pytest.approx(0.05)


def test_compare_with_model_uses_that_models_best_configuration_as_the_reference(tmp_path):
    results = [
        make_result("a", val_rmse=1.0, rmse=1.0),
        make_result("b", val_rmse=1.3, rmse=1.4, l2=1),
        make_result("b", val_rmse=1.2, rmse=1.2, l2=2),
    ]
    directories = list(write_evaluations(results, tmp_path).values())
    assert [(row.name, row.get_verdict()) for row in compare_with_model("b", directories)] == [
        ("b-l2=2", "leader"),
        ("b-l2=1", "worse"),
        ("a", "better"),
    ]
    assert compare_with_model("c", directories) == []
