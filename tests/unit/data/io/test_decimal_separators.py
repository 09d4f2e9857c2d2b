"""Inference of the decimal separator."""

import pyarrow as pa
import pytest

from ctrflow.data.io import csv_reader
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.decimal_separators import choose_decimal_separators, find_decimal_separators
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.errors import InputError
from tests.support.shop import generate_orders, read_orders
from tests.support.tables import read_table

ORDERS = generate_orders(300)


@pytest.mark.parametrize(
    ("texts", "delimiter", "expected"),
    [
        (["1,5", "1.234", "1,234", "-1.234.567,5"], ";", [1.5, 1234, 1.234, -1234567.5]),
        (["1.5", "1.234", "1,234", "1,234,567"], ";", [1.5, 1.234, 1234, 1234567]),
        (["1.234", "2e3", "NA"], ",", [1.234, 2000, None]),
        (["7", "1.234"], ";", "row 2, column x: '1.234' is ambiguous"),
        (["7", "1,234"], "\t", "row 2, column x: '1,234' is ambiguous"),
        (["7", "8", "1,2,3"], ",", "row 3, column x: '1,2,3' is not a finite number"),
    ],
)
def test_decimal_separator_is_inferred_or_reported_as_ambiguous(texts, delimiter, expected):
    columns, selection = {"x": pa.array(texts)}, ColumnSelection(["x"], numeric=["x"])
    separators = choose_decimal_separators(
        find_decimal_separators(columns, selection), selection, delimiter
    )
    batch = RawBatch("f", columns, range(1, len(texts) + 1), decimal_separators=separators)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            batch.read_numbers(["x"])
    else:
        assert batch.read_numbers(["x"])[0].to_pylist() == pytest.approx(expected)


def test_categorical_column_does_not_determine_the_decimal_separator(tmp_path):
    ORDERS.assign(tags="1,5", **{"unit price": 1.234, "<script>": 7}).to_csv(tmp_path / "f.csv")
    assert read_orders(tmp_path / "f.csv")["x:unit price"][0].as_py() == pytest.approx(1.234)


@pytest.mark.parametrize("key", ["group", "time"])
def test_only_numeric_columns_determine_the_decimal_separator(tmp_path, key):
    (tmp_path / "log.tsv").write_text("label\tprice\tother\n1\t1.234\t1,5\n0\t2.345\t2,5\n")
    table = read_table(tmp_path / "log.tsv", numeric=["price"], **{key: "other"})
    assert table["price"] == pytest.approx([1.234, 2.345])


@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
def test_decimal_separator_is_inferred_from_a_late_row(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", block_bytes)
    (tmp_path / "log.tsv").write_text("label\tprice\n" + "1\t1.234\n" * 200 + "0\t1.234,5\n")
    assert read_table(tmp_path / "log.tsv", numeric=["price"])["price"] == [1234] * 200 + [1234.5]


def test_point_among_small_integers_in_tsv_is_ambiguous(tmp_path):
    (tmp_path / "log.tsv").write_text("label\tviews\n" + "1\t950\n" * 20 + "0\t1.185\n")
    with pytest.raises(InputError, match=r"line 22, column views: '1\.185' is ambiguous"):
        read_table(tmp_path / "log.tsv", numeric=["views"])


def test_columns_decimal_resolves_an_ambiguous_file(tmp_path):
    (tmp_path / "log.csv").write_text("label;price\n1;1.250\n")
    with pytest.raises(InputError, match="is ambiguous"):
        read_table(tmp_path / "log.csv", numeric=["price"])
    assert read_table(tmp_path / "log.csv", numeric=["price"], decimal=".")["price"] == [1.25]
    assert read_table(tmp_path / "log.csv", numeric=["price"], decimal=",")["price"] == [1250]


def test_zeros_do_not_make_three_decimals_ambiguous(tmp_path):
    (tmp_path / "log.tsv").write_text("label\tspend\n" + "0\t0\n" * 20 + "1\t12.345\n")
    assert read_table(tmp_path / "log.tsv", numeric=["spend"])["spend"][-1] == pytest.approx(12.345)
