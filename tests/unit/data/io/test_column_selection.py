"""Matching Criteo's columns by position."""

import pandas as pd
import pytest

from ctrflow.config.data import CRITEO
from ctrflow.data.io.column_order import infer_column_order
from ctrflow.errors import InputError
from tests.support.tables import read_table

CRITEO_HEADERS = {
    "spark": [f"_c{index}" for index in range(40)],
    "tuple": [f"_{index + 1}" for index in range(40)],
    "pandas": [str(index) for index in range(40)],
    "zero-based": ["label", *(f"I{i}" for i in range(13)), *(f"C{i}" for i in range(26))],
    "other label": ["click", *CRITEO.features],
}


@pytest.mark.parametrize("name", CRITEO_HEADERS)
@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_criteo_is_read_under_any_40_name_header(tmp_path, log, name, extension):
    frame = pd.read_csv(log, sep="\t", names=CRITEO_HEADERS[name], dtype=str, nrows=60)
    path = tmp_path / f"log.{extension}"
    getattr(frame, f"to_{extension}")(path, index=False)
    frame.to_csv(tmp_path / "clean.tsv", sep="\t", header=False, index=False)
    assert read_table(path) == read_table(tmp_path / "clean.tsv")
    if name != "zero-based":
        assert infer_column_order(path, "label", "utf-8") == ("label", CRITEO.order)


@pytest.mark.parametrize("id_name", ["Id", "row_id"])
def test_leading_id_column_is_not_taken_as_the_label(tmp_path, log, id_name):
    frame = pd.read_csv(log, sep="\t", names=[id_name, *CRITEO.features], dtype=str, nrows=60)
    frame.to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match="there is no label"):
        read_table(tmp_path / "test.csv")
