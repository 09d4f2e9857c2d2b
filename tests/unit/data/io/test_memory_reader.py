"""Reading rows from Python objects."""

import pandas as pd
import pyarrow as pa
import pytest

from ctrflow.data.io import memory_reader, raw_batch
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.errors import InputError

SELECTION = ColumnSelection(["id", "price"])
RECORDS = [{"Price": index / 2, "unused": 0, "ID": str(10**20 + index)} for index in range(5)]


@pytest.mark.parametrize("max_small_frame_rows", [0, 64])
@pytest.mark.parametrize("convert", [list, pd.DataFrame, pa.Table.from_pylist])
def test_input_types_give_equal_values(monkeypatch, convert, max_small_frame_rows):
    monkeypatch.setattr(memory_reader, "MAX_SMALL_FRAME_ROWS", max_small_frame_rows)
    monkeypatch.setattr(raw_batch, "CELLS_PER_BATCH", 4)
    row_numbers, ids, prices = [], [], []
    for batch in read_in_memory(convert(RECORDS), SELECTION):
        row_numbers += batch.row_numbers.tolist()
        ids += batch.read_categories(["id"])[0].to_pylist()
        prices += batch.read_numbers(["price"])[0].to_pylist()
    assert row_numbers == [1, 2, 3, 4, 5]
    assert ids == [record["ID"] for record in RECORDS]
    assert prices == [0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("id,price", "cannot read rows from a str"),
        (pd.Series([1]), "cannot read rows from a Series"),
        ([["a", 1]], "each row must be a mapping"),
        ({"id": "a"}, "the rows: the header has no column price"),
    ],
)
def test_invalid_rows_are_rejected(rows, message):
    with pytest.raises(InputError, match=message):
        list(read_in_memory(rows, SELECTION))
