"""Models, recipes and results that earlier releases saved load unchanged."""

import pandas as pd
import pytest
import yaml

import ctrflow
from ctrflow.tasks.recipe_loader import load_recipe
from tests.support.paths import STORED


def parametrize_paths(name, pattern):
    return pytest.mark.parametrize(name, sorted(STORED.glob(pattern)), ids=lambda path: path.name)


@parametrize_paths("directory", "*/models/*")
def test_stored_classifier_reproduces_its_probabilities(directory):
    rows = pd.read_parquet(directory.parents[1] / "rows.parquet")
    actual = ctrflow.load_model(directory).predict(rows)
    expected = rows[directory.name].to_numpy()
    assert actual["probability"].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert set(actual["prediction"]) == {0, 1}


@parametrize_paths("directory", "format-?")
def test_stored_run_loads_its_recipe_results_and_best_model(directory):
    results = ctrflow.read_results(directory)
    recipe = load_recipe(str(directory / "recipe.yaml"))
    assert {variant.name for variant in recipe.expand_variants()} == set(results.index)
    assert ctrflow.load_model(directory).name == results.index[0]


@parametrize_paths("path", "*-others/*.yaml")
def test_stored_recipe_of_another_task_expands_to_its_models(path):
    variants = load_recipe(str(path)).expand_variants()
    expected = yaml.safe_load(path.read_text())["models"]
    assert [variant.display_model_name for variant in variants] == expected


@parametrize_paths("directory", "*-others/*/")
def test_stored_model_of_another_task_reproduces_its_outputs(directory):
    actual = ctrflow.load_model(directory).predict(pd.read_parquet(directory / "rows.parquet"))
    pd.testing.assert_frame_equal(actual, pd.read_parquet(directory / "outputs.parquet"), atol=1e-4)
