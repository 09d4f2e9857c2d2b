"""Writing batches in each output format."""

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from ctrflow.data.io.writer import write_rows
from ctrflow.errors import InputError

FORMULAS = ["=1+1", " =A1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "\t=1", "-A1*2"]
PLAIN = ["-1.5", "+3", "-1e-5", "-Xy_3", "a=b", "2026-01-01", 'say "hi", twice', "한국"]


@pytest.mark.parametrize(
    ("name", "read", "prefix"),
    [
        ("out.csv", lambda path: pd.read_csv(path, dtype=str), "'"),
        ("out.tsv.gz", lambda path: pd.read_csv(path, sep="\t", dtype=str), "'"),
        ("out.parquet", pd.read_parquet, ""),
        ("out.jsonl", lambda path: pd.read_json(path, lines=True, dtype=False), ""),
    ],
)
def test_formulas_are_escaped_in_delimited_output_only(tmp_path, name, read, prefix):
    write_rows([pa.record_batch({"=id": cells}) for cells in (FORMULAS, PLAIN)], tmp_path / name)
    expected = [prefix + cell for cell in FORMULAS] + PLAIN
    assert read(tmp_path / name).to_dict("list") == {f"{prefix}=id": expected}


def test_xlsx_output_keeps_formulas_and_long_ids_as_text(tmp_path):
    batch = pa.record_batch({"=id": ["=1+1", "007"], "n": [10**17 + 1, 2], "p": [0.25, None]})
    write_rows([batch], tmp_path / "out.XLSX")
    rows = list(openpyxl.load_workbook(tmp_path / "out.XLSX", data_only=True).active.values)
    assert rows == [("=id", "n", "p"), ("=1+1", str(10**17 + 1), 0.25), ("007", 2, None)]


def test_failed_xlsx_output_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("ctrflow.data.io.spreadsheets.MAX_SHEET_ROWS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        write_rows([pa.record_batch({"id": [1, 2]})], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "read"), [("out.csv.xz", pd.read_csv), ("out.xlsx", pd.read_excel)]
)
def test_nested_columns_are_written_as_text(tmp_path, name, read):
    batch = pa.record_batch({"tags": [["a", "b"], ["c|d"]], "meta": [{"k": 1}, {"k": 2}]})
    write_rows([batch], tmp_path / name)
    expected = {"tags": ["a|b", '["c|d"]'], "meta": ['{"k": 1}', '{"k": 2}']}
    assert read(tmp_path / name).to_dict("list") == expected


def test_feather_output_accepts_batches_with_different_dictionaries(tmp_path):
    batches = [pa.record_batch({"id": pa.array([text]).dictionary_encode()}) for text in "ab"]
    write_rows(batches, tmp_path / "out.feather")
    assert pd.read_feather(tmp_path / "out.feather")["id"].tolist() == ["a", "b"]
