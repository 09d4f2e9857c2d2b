"""A recommender from a plugin is configured, trained, saved and loaded like a built-in one."""

import pytest

import ctrflow
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.tasks.recommendation.models.spec import RaterSpec
from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import RANDOM_EVENTS
from tests.support.plugins import install_plugin

PLUGIN_SOURCE = """
import torch

from ctrflow.config.base import BaseConfig
from ctrflow.tasks.recommendation.fit_result import FitResult
from ctrflow.tasks.recommendation.models.ease.model import EaseRanker
from ctrflow.tasks.recommendation.models.spec import RankerSpec


class Config(BaseConfig):
    weight: float = 1


def fit(dataset, variant, hardware):
    weights = variant.get_model_config().weight * torch.eye(dataset.log.item_count)
    return FitResult(EaseRanker(weights), {"weights": weights})


def load(artifacts):
    return EaseRanker(artifacts.weights["weights"])


SPEC = RankerSpec(
    name="identity", fit=fit, load=load, config_class=Config, default_split_strategy="time"
)
"""


@pytest.fixture
def installed_plugin():
    sources, entry_point = {"identity_plugin.py": PLUGIN_SOURCE}, "identity = identity_plugin:SPEC"
    with install_plugin(sources, entry_point, "identity-plugin", registry=MODELS):
        yield


def test_plugin_is_trained_saved_and_loaded(installed_plugin, tmp_path):
    settings = {"models": ["identity"], "network": {"identity": {"weight": 3}}}
    pipeline = EventPipeline(RANDOM_EVENTS, tmp_path, **settings)
    assert pipeline.recipe.split.by == "time"
    model_path = pipeline.train("identity").save()
    assert "identity-plugin==0.1.0" in (model_path / "requirements.txt").read_text().split()
    actual = ctrflow.load_model(model_path).recommend(["0007"], 1)
    assert actual[["item", "score", "source"]].to_numpy().tolist() == [["0007", 3, "model"]]


def test_rater_spec_must_require_the_rating_column():
    with pytest.raises(ValueError, match="required_columns of model 'x' must include 'rating'"):
        RaterSpec(name="x", fit=print, load=print, required_columns=("review",))
