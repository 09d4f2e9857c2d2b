"""A setting is in the cache key of only the steps that read it."""

import json

import pytest

from ctrflow.steps.variant_items import list_variant_items
from ctrflow.tasks.recipe_loader import load_recipe


def build_item(recipe_name, settings):
    item, *_ = list_variant_items(load_recipe(recipe_name, settings.items()))
    return json.loads(item)


@pytest.mark.parametrize(
    ("recipe_name", "base_settings", "key", "value", "expected_steps"),
    [
        ("demo", {"models": ["fm"]}, "train.patience", 2, {"train", "evaluate"}),
        ("demo", {}, "explain.rows", 8, {"train", "evaluate"}),
        ("demo", {}, "evaluate.calibrate", False, {"evaluate"}),
        ("demo", {}, "train.checkpoint_seconds", 1, set()),
        ("skills", {}, "evaluate.calibrate", False, {"evaluate"}),
        ("demo-recommend", {}, "train.checkpoint_seconds", 1, set()),
        ("demo-recommend", {}, "evaluate.staleness_minutes", [0, 7], {"train", "evaluate"}),
        ("demo-recommend", {"models": ["ease"]}, "evaluate.staleness_minutes", [7], {"evaluate"}),
        ("demo-reviews", {}, "evaluate.staleness_minutes", [0, 7], {"evaluate"}),
    ],
)
def test_setting_changes_only_the_parameters_of_steps_that_read_it(
    recipe_name, base_settings, key, value, expected_steps
):
    before = build_item(recipe_name, base_settings)
    after = build_item(recipe_name, base_settings | {key: value})
    assert {step for step in before if before[step] != after[step]} == expected_steps


def test_checkpoint_seconds_stays_in_the_variant_if_it_is_a_grid_axis():
    item = build_item("demo", {"models": ["fm"], "grid": {"train.checkpoint_seconds": [5, 9]}})
    assert item["name"] == "fm-d8-checkpoint_seconds=5.0-s0"
    assert json.loads(item["train"])["train"]["checkpoint_seconds"] == 5
