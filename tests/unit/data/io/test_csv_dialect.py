"""Detection of the header of a delimited file."""

import csv

import pytest

from tests.support.tables import SITE_LOG, read_table


def test_header_with_other_names_is_not_a_row_under_columns_order(tmp_path):
    (tmp_path / "log.csv").write_text("y,shop\n1,a\n0,b\n")
    table = read_table(tmp_path / "log.csv", categorical=["site"], order=["label", "site"])
    assert table == {"label": [1, 0], "site": ["a", "b"]}
    (tmp_path / "log.csv").write_text("yes,unknown\nno,7\nyes,8\n")
    table = read_table(tmp_path / "log.csv", categorical=["site"], order=["label", "site"])
    assert table["site"] == ["unknown", "7", "8"]


@pytest.mark.parametrize("delimiter", [" ", "\t"])
def test_row_numbers_written_by_r_are_an_unnamed_column(tmp_path, delimiter):
    text = SITE_LOG.to_csv(sep=delimiter, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    (tmp_path / "log.txt").write_text(text)
    assert (
        read_table(tmp_path / "log.txt", categorical=["site"])["site"] == SITE_LOG["site"].tolist()
    )


def test_repeated_header_with_a_byte_order_mark_is_skipped(tmp_path):
    (tmp_path / "log.csv").write_text('\ufeff"site", label\na, 1\nb, 0\n' * 2)
    assert read_table(tmp_path / "log.csv", categorical=["site"])["site"] == ["a", "b"] * 2
