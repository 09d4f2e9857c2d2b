"""Validation and defaults of a recommendation recipe."""

import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import validate_recipe


def create_recipe(**settings):
    return validate_recipe({"task": "recommend", "data": {"path": "x"}} | settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": ["ease", "mf"]}, "that of ease is ranking and that of mf is rating prediction"),
        ({"models": ["mf"]}, "mf requires columns.rating"),
        ({"models": ["naecf"], "columns": {"rating": "r"}}, "naecf requires columns.review"),
        ({"models": ["two-tower"]}, "two-tower requires columns.title, category or aspects"),
        ({"split": {"by": "random"}}, "ease does not support split.by=random; use user or time"),
        (
            {"models": ["recently-viewed"], "split": {"by": "user"}},
            "recently-viewed does not support split.by=user; use time",
        ),
        ({"sample": {"rating_above": 3}}, "sample.rating_above requires columns.rating"),
        ({"columns": {"user": "a", "item": "A"}}, "column 'A' is assigned to more than one of"),
        ({"grid": {"network.filters": [1, 2]}}, "none of the models ease, popularity uses"),
        ({"task": "rank"}, "task cannot be rank"),
    ],
)
def test_invalid_recipe_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        create_recipe(**settings)


@pytest.mark.parametrize(
    ("models", "expected"),
    [(["ease", "popularity"], "user"), (["ease", "Two-Tower"], "time"), (["mf"], "random")],
)
def test_default_split_strategy_follows_the_models(models, expected):
    recipe = create_recipe(models=models, columns={"title": "t", "rating": "r"})
    assert recipe.split.by == expected
