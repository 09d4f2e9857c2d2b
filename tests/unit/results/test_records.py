import pytest
from pydantic import ValidationError

from ctrflow.artifacts.manifest import write_manifest
from ctrflow.config.base import BaseConfig
from ctrflow.metrics.estimate import Estimate
from ctrflow.results.records import VariantFailure, VariantResult, read_outcome, read_variant_result
from tests.support.results import make_key, make_result


class SummaryWithErrorField(BaseConfig):
    error: float


def test_failure_is_read_back_from_the_manifest(tmp_path):
    failure = VariantFailure.from_key(make_key("a"), "the loss became NaN")
    write_manifest(tmp_path, failure)
    assert read_variant_result(tmp_path) == failure
    assert read_outcome(tmp_path, SummaryWithErrorField) == failure


def test_summary_with_an_error_field_is_not_a_failure(tmp_path):
    summary = SummaryWithErrorField(error=0.25)
    write_manifest(tmp_path, summary)
    assert read_outcome(tmp_path, SummaryWithErrorField) == summary


def test_primary_metric_must_have_an_interval():
    fields = dict(make_result("a")) | {"primary_metric": "auroc"}
    with pytest.raises(ValidationError, match=r"primary_metric='auroc' .* \(mae, rmse\)"):
        VariantResult(**fields)


@pytest.mark.parametrize(
    ("metric", "difference", "expected"),
    [
        ("rmse", -0.2, True),
        ("rmse", -0.1, False),
        ("rmse", 0.2, False),
        ("auroc", 0.2, True),
        ("auroc", 0.1, False),
        ("auroc", -0.2, False),
    ],
)
def test_beats_constant_requires_the_interval_on_the_better_side(metric, difference, expected):
    result = make_result("a").model_copy(
        update={
            "primary_metric": metric,
            "constant_difference": Estimate.from_margin(difference, 0.1),
        }
    )
    assert result.beats_constant is expected
