import numpy as np
import pytest

from ctrflow.data.inference.recipe_template import write_recipe_template
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import load_recipe


@pytest.mark.parametrize("is_majority", [False, True])
@pytest.mark.parametrize(
    "words",
    [
        ("Y", "N"),
        ("t", "f"),
        ("clicked", "not clicked"),
        ("Click", "impression"),
        ("churned", "no_churn"),
        ("ja", "nein"),
    ],
)
def test_known_words_decide_the_positive_class(rows, infer_recipe, words, is_majority):
    is_positive = rows["clicked"] != is_majority
    _, _, summary = infer_recipe(rows.assign(clicked=np.where(is_positive, *words)))
    assert summary.after.clicks == is_positive.sum()


@pytest.mark.parametrize("words", [("A", "B"), ("2", "1"), ("F", "M"), ("click", "purchase")])
def test_unknown_words_require_the_positive_option(rows, infer_recipe, words):
    labelled = rows.assign(clicked=np.where(rows["clicked"], *words))
    with pytest.raises(InputError, match="pass --positive"):
        infer_recipe(labelled)
    with pytest.raises(InputError, match="--positive 'x' is not among"):
        infer_recipe(labelled, "x")
    assert infer_recipe(labelled, words[1].lower())[2].after.non_clicks == rows["clicked"].sum()


def test_value_that_the_label_is_named_after_is_positive(rows, tmp_path):
    rows["no_show"] = np.where(rows.pop("clicked"), "no show", "show")
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    write_recipe_template(str(path), "no_show", tmp_path / "recipe.yaml", None, None, "utf-8")
    assert load_recipe(str(tmp_path / "recipe.yaml")).columns.positive == "no show"
