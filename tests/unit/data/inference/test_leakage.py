import numpy as np
import pandas as pd


def test_columns_set_on_one_class_are_excluded(rows, infer_recipe, rng):
    is_set = (rows["clicked"] == 1) & (rng.random(len(rows)) < 0.3)
    leaks = {
        "dwell": np.where(is_set, rows["age"], rng.choice([0, np.nan], len(rows))),
        "page": np.where(is_set, "checkout", "none"),
        "converted_at": pd.Series(pd.date_range("2026-01-01", periods=len(rows), freq="3h")).where(
            is_set
        ),
        "cart": np.where(is_set, "a|b", ""),
        "skip_reason": np.where((rows["clicked"] == 0) & (rows.index % 2), "timeout", None),
    }
    is_strong = rng.random(len(rows)) < np.where(rows["clicked"], 0.5, 0.03)
    is_rare = rows.index.isin(np.flatnonzero(rows["clicked"])[:3])
    recipe, message, _ = infer_recipe(rows.assign(**leaks, strong=is_strong, rare=is_rare))
    assert recipe.columns.ignored == tuple(leaks)
    assert all(f"Excluded {name}: it is set only on" in message for name in leaks)
