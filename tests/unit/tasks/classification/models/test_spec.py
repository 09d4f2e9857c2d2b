from dataclasses import replace

import pytest

from ctrflow.config.base import BaseConfig
from ctrflow.tasks.classification.models.registry import list_base_models
from ctrflow.tasks.classification.models.spec import FIRST_ORDER, make_additive_spec
from ctrflow.tasks.classification.models.terms import DNN, FM


class RankConfig(BaseConfig):
    rank: int = 1


def test_additive_spec_reads_only_the_settings_of_its_terms():
    spec = make_additive_spec("custom", [replace(FM, config_class=RankConfig), DNN])
    for key in ("embedding_dim", "train.seed", "network.hidden", "network.custom.rank"):
        assert spec.reads_setting(key)
    for key in ("train.baseline_rows", "network.first_order_scale", "network.other.rank"):
        assert not spec.reads_setting(key)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([], r"needs one or more distinct terms, got \[\]"),
        ([FIRST_ORDER, FM, FM], r"distinct terms, got \['first-order', 'fm', 'fm'\]"),
        (
            [replace(FM, config_class=RankConfig), replace(DNN, config_class=BaseConfig)],
            "must share one config_class, got 2",
        ),
    ],
)
def test_invalid_terms_are_rejected(terms, message):
    with pytest.raises(ValueError, match=message):
        make_additive_spec("custom", terms)


def test_base_models_are_the_single_term_models_of_a_combination():
    assert list_base_models("xdeepfm") == ["fm", "dnn", "cin"]
    assert list_base_models("autoint-plus") == ["dnn", "autoint"]
    assert list_base_models("fm") == list_base_models("gbdt") == []
