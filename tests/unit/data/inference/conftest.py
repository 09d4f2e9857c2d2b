import numpy as np
import pandas as pd
import pytest

from ctrflow.data.inference.recipe_template import write_recipe_template
from ctrflow.tasks.recipe_loader import load_recipe
from tests.support import steps


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rows(rng):
    row_count = 600
    return pd.DataFrame(
        {
            "price": rng.lognormal(6, 1, row_count).round(2),
            "age": rng.integers(18, 70, row_count),
            "clicked": (rng.random(row_count) < 0.3).astype(int),
        }
    )


@pytest.fixture
def infer_recipe(tmp_path):
    """Write a recipe template and run its sample step. Return the recipe, message and summary."""

    def infer_and_sample(rows, positive=None):
        path, recipe_path = tmp_path / "rows.csv", tmp_path / "recipe.yaml"
        rows.to_csv(path, index=False)
        message = write_recipe_template(
            str(path), "clicked", recipe_path, None, None, "utf-8", positive
        )
        recipe = load_recipe(str(recipe_path))
        return recipe, message, steps.run_sample_step(path, tmp_path / "sample", recipe.columns)

    return infer_and_sample
