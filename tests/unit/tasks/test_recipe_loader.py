import re

import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import (
    list_packaged_recipes,
    load_recipe,
    parse_assignment,
    parse_recipe,
)


def load_with_assignments(name, *assignments):
    return load_recipe(str(name), map(parse_assignment, assignments))


@pytest.mark.parametrize("name", list_packaged_recipes())
def test_resolved_recipe_round_trips_through_yaml_and_json(name, tmp_path):
    recipe = load_with_assignments(name, "data.path=clicks.txt")
    (tmp_path / "resolved.yaml").write_text(recipe.to_yaml())
    assert load_with_assignments(tmp_path / "resolved.yaml") == recipe
    assert parse_recipe(recipe.model_dump_json()) == recipe


def test_override_is_parsed_as_yaml_and_preserves_sibling_keys():
    recipe = load_with_assignments(
        "criteo-study", "data.path=x", "train.learning_rate=1e-3", "network.cin=[4, 4]"
    )
    assert (recipe.train.learning_rate, recipe.train.batch_size) == (0.001, 1024)
    assert recipe.network.cin == (4, 4)


def test_data_path_is_relative_to_the_recipe_file(tmp_path):
    (tmp_path / "custom.yaml").write_text("data: {path: clicks.txt}")
    recipe = load_with_assignments(tmp_path / "custom.yaml")
    assert (recipe.name, recipe.data.path) == ("custom", str(tmp_path / "clicks.txt"))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.patince=3", "unknown key 'train.patince'; did you mean 'train.patience'?"),
        ("zzz=1", "unknown key 'zzz'; known keys: task, name,"),
        ("models=[fm, wide]", "unknown model 'wide'; choose from fm, dnn,"),
        ("models=[]", "models cannot be empty"),
        ("dims=[0]", "dims cannot be 0: expected greater than or equal to 1"),
        (
            "train.batch_size=big",
            "train.batch_size cannot be big: expected a valid integer or 'auto'",
        ),
        ("train.learning_rate=.nan", "train.learning_rate cannot be nan"),
        ("split.ratios=[6, 4]", "split.ratios has too few values"),
        ("split.ratios=[6, 2, 1, 1]", "split.ratios has too many values"),
        ("train=3", "train cannot be 3: expected a section of keys"),
        ("seeds=1000", "the grid has 6,000 variants; the limit is 1,000"),
        ("grid.sample.rows=[5, 6]", "grid cannot range over sample.rows"),
        ("grid.train.seed=[5, 6]", "grid cannot range over train.seed"),
        ("grid.network.field_dims.C1=[4]", "list the values of network.field_dims"),
        ("task=forecast", "task cannot be forecast: expected classify or recommend or skills"),
        ("grid.train.patience=5", "grid.train.patience must be a list"),
        ("grid.network.cros_layers=[1]", "did you mean 'network.cross_layers'?"),
        ("grid.network.dropout=[0, 2]", "grid: network.dropout cannot be 2"),
        ("network.field_dims={C99: 4}", "network.field_dims key 'C99' is not a feature column"),
        ("split.by=group", "split.by=group requires columns.group"),
        ("columns.numeric=[a, A]", "lists 'a' twice"),
        ("data=", "data cannot be None"),
        ("data={}", "names no data: pass --data"),
        ("data.path=ftp://host/log", "the URL scheme 'ftp' is not one of s3://"),
        ("cluster.volume={path: /data}", "cluster.volume.claim is missing"),
        ("cluster.resources.train.memroy=1Gi", "did you mean 'cluster.resources.train.memory'?"),
        ("cluster.resources.score.cpu=1", "cannot be score: expected 'plan', 'read'"),
        ("seeds", "--set takes KEY=VALUE"),
        ("dims=[8", "--set dims is not valid YAML"),
    ],
)
def test_invalid_setting_raises_a_one_line_error(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        load_with_assignments("demo", assignment)
    assert "\n" not in str(caught.value)


def test_non_mapping_file_and_unknown_recipe_name_are_rejected(tmp_path):
    (tmp_path / "list.yaml").write_text("- fm")
    with pytest.raises(InputError, match="is not a recipe"):
        load_with_assignments(tmp_path / "list.yaml")
    with pytest.raises(InputError, match="no recipe 'creteo'"):
        load_with_assignments("creteo")
