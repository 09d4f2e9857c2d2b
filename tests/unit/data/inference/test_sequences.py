import pytest

from ctrflow.data.inference.recipe_template import write_recipe_template
from ctrflow.tasks.recipe_loader import load_recipe
from tests.support.funnel import add_histories, generate_funnel

ROWS = generate_funnel(1500).drop(columns=["conversion", "conversion_rate"])


def draft_recipe(path):
    write_recipe_template(str(path), "click", path.with_suffix(".yaml"), None, None, "utf-8", None)
    return load_recipe(str(path.with_suffix(".yaml")))


@pytest.mark.parametrize("separator", ["|", "^", ",", " ", "list"])
def test_history_is_drafted_as_a_sequence_of_its_source(tmp_path, separator):
    if separator == "list":
        rows, path = add_histories(ROWS), tmp_path / "rows.parquet"
        rows.assign(viewed_ads=rows["viewed_ads"].str.findall(r"\w+")).to_parquet(path)
    else:
        add_histories(ROWS, separator=separator).to_csv(path := tmp_path / "rows.csv", index=False)
    recipe = draft_recipe(path)
    assert recipe.columns.sequences == {"viewed_ads": "ad"}
    assert recipe.columns.separator == separator.replace("list", "|")
    assert (recipe.columns.multi_valued, "din" in recipe.models) == ((), True)


def test_list_of_other_values_is_not_a_sequence(tmp_path):
    rows = add_histories(ROWS)
    rows["viewed_ads"] = rows["viewed_ads"].str.replace("a", "page")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    columns = draft_recipe(tmp_path / "rows.csv").columns
    assert (columns.sequences, columns.multi_valued) == ({}, ("viewed_ads",))
