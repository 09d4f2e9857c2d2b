"""The expansion of a recipe into variants."""

import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import load_recipe, parse_recipe


def test_study_recipe_has_35_variants():
    variants = load_recipe("criteo-study", [("data.path", "x")]).expand_variants()
    names = {variant.name for variant in variants}
    assert len(names) == 35
    assert {"fm-d8-s0", "xdeepfm-d128-s0"} <= names


def test_seeds_start_at_train_seed_and_duplicate_axis_values_are_removed():
    settings = {"models": ["DeepFM", "deepfm"], "dims": [4, 4], "seeds": 2, "train.seed": 7}
    variants = load_recipe("demo", settings.items()).expand_variants()
    assert [variant.name for variant in variants] == ["deepfm-d4-s7", "deepfm-d4-s8"]


def test_setting_changes_only_the_variants_that_use_it():
    before = load_recipe("criteo", [("data.path", "x")]).expand_variants()
    after = load_recipe("criteo", [("data.path", "x"), ("network.cin", [5])]).expand_variants()
    changed_models = {old.model for old, new in zip(before, after, strict=True) if old != new}
    assert changed_models == {"cin", "xfm", "xdnn", "xdeepfm"}


def test_grid_multiplies_only_the_models_that_use_its_settings():
    grid = {"network.cross_layers": [1, 3], "train": {"learning_rate": ["1e-3", 0.001, 0.01]}}
    settings = {"models": ["fm", "dcnv2", "lr"], "dims": [4], "grid": grid}
    recipe = load_recipe("demo", settings.items())
    variants = {variant.name: variant for variant in recipe.expand_variants()}
    assert list(variants) == [
        "fm-d4-learning_rate=0.001-s0",
        "fm-d4-learning_rate=0.01-s0",
        "dcnv2-d4-cross_layers=1-learning_rate=0.001-s0",
        "dcnv2-d4-cross_layers=1-learning_rate=0.01-s0",
        "dcnv2-d4-cross_layers=3-learning_rate=0.001-s0",
        "dcnv2-d4-cross_layers=3-learning_rate=0.01-s0",
        "lr-s0",
    ]
    variant = variants["dcnv2-d4-cross_layers=3-learning_rate=0.01-s0"]
    assert (variant.network.cross_layers, variant.train.learning_rate) == (3, 0.01)
    assert parse_recipe(recipe.model_dump_json()).expand_variants() == recipe.expand_variants()
    with pytest.raises(InputError, match=r"none of the models fm uses network\.cross_layers"):
        load_recipe("demo", [("models", ["fm"]), ("grid", grid)])
