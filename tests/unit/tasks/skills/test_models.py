import pytest

from ctrflow.metrics.intervals import MetricSamples, estimate_difference
from tests.support.market import (
    NO_EXPLANATION,
    SkillsPipeline,
)


@pytest.mark.parametrize("label_source", ["poster", "applicants"])
def test_ablation_recovers_the_salience_and_supply_effects(market_tables, tmp_path, label_source):
    settings = NO_EXPLANATION | {"sample.labels": label_source}
    pipeline = SkillsPipeline(market_tables, tmp_path, settings).preprocess()

    def measure_auroc(model):
        output = pipeline.train_and_evaluate(model)
        return MetricSamples([output.variant_result.metrics["auroc"]], output.influences["auroc"])

    full_model = measure_auroc("gbdt")
    for model in ("gbdt-no-salience", "gbdt-no-supply", "lr"):
        assert estimate_difference(measure_auroc(model), full_model, 4).high < -0.02
    assert abs(estimate_difference(measure_auroc("gbdt-no-demand"), full_model, 4).value) < 0.01
