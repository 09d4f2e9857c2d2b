def test_column_with_placeholders_and_symbols_is_numeric(rows, infer_recipe):
    rows = rows.assign(
        price=rows["price"].map("${:,.2f}".format),
        age=rows["age"].astype(str),
        discount=[f"{index % 4 * 5}%" for index in rows.index],
    )
    rows.loc[[1, 2, 3], "age"], rows.loc[9, "price"] = ["?", "-", "not given"], "#N/A"
    recipe, message, summary = infer_recipe(rows)
    assert recipe.columns.numeric == ("price", "age", "discount")
    assert recipe.columns.missing_values == ("not given",)
    assert summary.cell_counts == {"placeholder": {"age": 3, "price": 1}}
    assert "Column age: placeholders read as missing: 3" in message
