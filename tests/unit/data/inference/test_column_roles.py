import numpy as np


def test_skewed_amounts_are_numeric_and_offset_codes_are_not(rows, infer_recipe, rng):
    rows = rows.sample(5000, replace=True, random_state=0)
    amounts = rng.choice(rng.integers(100, 99_999, 60), 5000, p=rng.dirichlet([0.4] * 60))
    rows = rows.assign(a=amounts * (rng.random(5000) < 0.3), b=rng.integers(5060, 5072, 5000))
    columns = infer_recipe(rows)[0].columns
    assert ("a" in columns.numeric, columns.categorical) == (True, ("b",))


def test_amount_that_peaks_at_zero_and_its_maximum_is_numeric(rows, infer_recipe, rng):
    weights = np.array([600, *[40, 5] * 11, 40, 400])
    recipe, _, _ = infer_recipe(rows.assign(x=rng.choice(25, len(rows), p=weights / weights.sum())))
    assert "x" in recipe.columns.numeric


def test_group_code_with_a_comma_does_not_set_the_decimal_separator(rows, infer_recipe, rng):
    rows["price"] = [f"{price:.3f}" for price in rng.uniform(1, 9, len(rows))]
    rows["ad_group"] = rng.choice(["1,5", "2,5", "3,1"], len(rows))
    recipe, _, summary = infer_recipe(rows)
    assert "ad_group" in recipe.columns.categorical
    assert summary.columns.decimal != ","
