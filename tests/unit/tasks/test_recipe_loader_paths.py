"""Settings that depend on the recipe's directory."""

from ctrflow.tasks.recipe_loader import load_recipe
from tests.support.tables import write_files


def test_side_table_and_text_model_paths_are_relative_to_the_recipe(tmp_path):
    joins = "[{file: ./a.csv, key: k, columns: [x]}, {file: b.csv, key: k, columns: [y]}]"
    skills = "task: skills\ndata: {path: jobs}\npreprocess: {text_model: %s}"
    recipes = {
        "clicks.yaml": f"data: {{path: logs}}\ncolumns: {{numeric: [x, y], joins: {joins}}}",
        "local.yaml": skills % "models/encoder",
        "hub.yaml": skills % "owner/encoder",
    }
    write_files(tmp_path, recipes | {"models/encoder/config.json": "{}"})
    clicks, local, hub = (load_recipe(str(tmp_path / name)) for name in recipes)
    assert [join.file for join in clicks.columns.joins] == [str(tmp_path / "a.csv"), "b.csv"]
    assert local.preprocess.text_model == str(tmp_path / "models/encoder")
    assert hub.preprocess.text_model == "owner/encoder"


def test_recipe_in_a_run_directory_registers_only_on_request(tmp_path):
    path = tmp_path / "recipe.yaml"
    path.write_text("data: {generated_rows: 100}\nregister_as: clicks\n")
    assert load_recipe(str(path)).register_as == "clicks"
    (tmp_path / "results.csv").touch()
    assert load_recipe(str(path)).register_as is None
    assert load_recipe(str(path), [("register_as", "other")]).register_as == "other"
