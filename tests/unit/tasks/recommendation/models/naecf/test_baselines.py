"""DeepCoNN is trained once for the variants `deepconn` and `naecf`."""

import json
from unittest.mock import Mock

import pandas as pd
import pytest

from ctrflow.results.records import PREDICTIONS_FILE
from ctrflow.steps.variant_items import list_variant_items
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.tasks.recommendation.models.naecf import training
from ctrflow.tasks.recommendation.models.naecf.user_gains import add_user_gains
from ctrflow.testing.event_pipeline import (
    REVIEW_COLUMNS,
    EventPipeline,
    TrainedVariant,
    generate_browsing_log,
)


def list_train_parameters(settings):
    items = map(json.loads, list_variant_items(load_recipe("demo-reviews", settings.items())))
    return {item["name"]: item["train"] for item in items}


def test_baseline_is_the_deepconn_variant_with_the_same_settings():
    grid = {
        "network.filters": [4, 8],
        "network.reconstruction": [[0.1], [1]],
        "train.learning_rate": [0.1, 0.2],
    }
    recipe = load_recipe("demo-reviews", [("dims", [2, 4]), ("seeds", 2), ("grid", grid)])
    variants = [variant for variant in recipe.expand_variants() if variant.model == "naecf"]
    assert len(variants) == 32
    for variant in variants:
        assert variant.baseline_name == (
            f"deepconn-d{variant.embedding_dim}-filters={variant.network.filters}"
            f"-learning_rate={variant.train.learning_rate}-s{variant.train.seed}"
        )


def test_cache_key_of_naecf_depends_on_no_variant_except_its_baseline():
    paired = list_train_parameters({"models": ["naecf", "deepconn"]})
    larger_grid = list_train_parameters({"models": ["mf", "deepconn", "naecf"], "seeds": 2})
    assert paired.items() < larger_grid.items()
    assert list_train_parameters({"models": ["deepconn"]}).items() < paired.items()
    assert list_train_parameters({"models": ["naecf"]})["naecf-d16-s0"] != paired["naecf-d16-s0"]


def compute_user_rmse(pipeline, trained, split):
    """Return the RMSE of each user with 3 or more training ratings."""
    rows, log = trained.get_predictions(split), pipeline.dataset.log
    errors = ((rows["prediction"] - rows["rating"]) ** 2).groupby(rows["user"]).mean() ** 0.5
    training_users = pd.Series(pipeline.dataset.get_user_ids(log.users[log.is_training]))
    is_eligible = training_users.value_counts().reindex(errors.index) >= 3
    assert 0 < is_eligible.sum() < len(is_eligible)
    return errors[is_eligible]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return EventPipeline(
        generate_browsing_log(16_000)[:2000],
        tmp_path_factory.mktemp("reviews"),
        models=["naecf", "deepconn"],
        columns=REVIEW_COLUMNS,
        preprocess={"document_words": 10, "word_size": 4},
        split={"ratios": [2, 1, 1]},
        dims=[4],
        network={"filters": 4, "reconstruction": [0.01]},
        train={"max_epochs": 1, "batch_size": 512},
    )


def test_deepconn_is_trained_once_and_gives_the_gains_of_naecf_alone(pipeline, monkeypatch):
    train_factors = Mock(wraps=training.train_factors)
    monkeypatch.setattr(training, "train_factors", train_factors)
    naecf, deepconn = (
        TrainedVariant(pipeline.directory, variant) for variant in pipeline.recipe.expand_variants()
    )
    assert train_factors.call_count == 3  # NAECF, DeepCoNN, and the DeepCoNN that bins the users.

    def compute_gains(*variants):
        directories = {trained.variant_result.name: trained.directory for trained in variants}
        for trained in variants:
            trained.predictions.to_parquet(trained.directory / PREDICTIONS_FILE)
        return add_user_gains(variants[0].result, directories).diagnostics.gains

    gains = compute_gains(naecf, deepconn)
    assert gains == compute_gains(pipeline.train("naecf"))
    assert compute_gains(naecf) is None  # Its baseline failed.

    baseline_errors, errors = (
        compute_user_rmse(pipeline, one, "test") for one in (deepconn, naecf)
    )
    assert gains.overall.value == pytest.approx((baseline_errors - errors).mean(), rel=1e-9)


def test_reconstruction_weight_with_the_lowest_validation_error_is_selected(pipeline):
    def train_naecf(*weights):
        return pipeline.train("naecf", network={"filters": 4, "reconstruction": weights})

    errors = {
        weight: compute_user_rmse(pipeline, train_naecf(weight), "val").mean()
        for weight in (0.01, 100)
    }
    assert errors[0.01] != errors[100]
    assert train_naecf(*errors).metrics["reconstruction"] == min(errors, key=errors.get)
