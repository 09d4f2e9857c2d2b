"""Detection of the total row at the end of a table."""

import pandas as pd
import pytest

from ctrflow.data.io import csv_reader
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.reader import read_raw_batches
from tests.support.tables import SITE_LOG, read_table


@pytest.mark.parametrize("block_bytes", [64, 1 << 20])
@pytest.mark.parametrize(
    ("last_line", "is_data"),
    [
        ("Total,,111.4,20", False),
        ("TOTAL:,,,", False),
        (",Grand Total,111.4,20\n,,,\n", False),
        ("Total (40 rows),-,2.8,0.5", False),
        ("Total,20", False),
        ("2026-03-01,Total,3.5,1", True),
        ("2026-03-01,Total,,1", True),
    ],
)
def test_trailing_total_row_is_skipped(tmp_path, monkeypatch, block_bytes, last_line, is_data):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", block_bytes)
    (tmp_path / "log.csv").write_text(SITE_LOG.to_csv(index=False) + last_line)
    batches = list(read_raw_batches([tmp_path / "log.csv"], ColumnSelection(["label"])))
    assert sum(map(len, batches)) == 40 + is_data
    assert bool(sum(batch.skipped_row_count for batch in batches)) != is_data


def test_brand_named_total_is_data_and_worksheet_total_is_not(tmp_path):
    (tmp_path / "log.csv").write_text("brand,label\nShell,1\nBP,0\nEsso,1\nTotal,1\n")
    assert len(read_table(tmp_path / "log.csv", categorical=["brand"])["brand"]) == 4
    rows = {"brand": ["Shell", "BP", "Esso", "Total"], "label": [1, 0, 1, 2]}
    pd.DataFrame(rows).to_excel(tmp_path / "log.xlsx", index=False)
    assert len(read_table(tmp_path / "log.xlsx", categorical=["brand"])["brand"]) == 3


@pytest.mark.parametrize("name", ["log.parquet", "log.feather", "log.jsonl"])
@pytest.mark.parametrize(("label", "row_count"), [(20, 40), (1, 41)])
def test_total_row_of_a_typed_file_is_skipped(tmp_path, name, label, row_count):
    last_row = pd.DataFrame([{"site": "Total", "price": 1.5, "label": label}])
    frame, path = (
        pd.concat([SITE_LOG.drop(columns="day"), last_row], ignore_index=True),
        tmp_path / name,
    )
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path)
    assert len(read_table(path, categorical=["site"], numeric=["price"])["site"]) == row_count


@pytest.mark.parametrize(
    ("last_line", "row_count"),
    [("Total,,0,1", 5), ("Total,3,9,1", 5), ("Total - all brands,10,All,2", 4), ("Total,,,", 4)],
)
def test_missing_or_large_value_does_not_make_a_total_row(tmp_path, last_line, row_count):
    text = "brand,price,visits,label\nShell,1,1,1\nBP,2,1,0\nEsso,3,0,1\nAral,4,2,0\n"
    (tmp_path / "log.csv").write_text(text + last_line)
    assert len(read_table(tmp_path / "log.csv", categorical=["brand"])["brand"]) == row_count


def test_row_count_footer_of_a_database_client_is_skipped(tmp_path):
    (tmp_path / "log.csv").write_text(SITE_LOG.to_csv(index=False) + "\n(40 rows affected)\n")
    assert len(read_table(tmp_path / "log.csv", categorical=["site"])["site"]) == 40
