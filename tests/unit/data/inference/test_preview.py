import pandas as pd


def test_id_column_is_detected_despite_repeated_records(rows, infer_recipe):
    rows = rows.assign(impression=[f"r{index}" for index in rows.index])
    columns = infer_recipe(pd.concat([rows] * 4))[0].columns
    assert (columns.ids, columns.numeric) == (("impression",), ("price", "age"))
