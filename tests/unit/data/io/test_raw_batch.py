import numpy as np
import pyarrow as pa
import pytest

from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.errors import InputError


@pytest.mark.parametrize("seed", range(3))
def test_long_cells_keep_their_last_values(seed):
    lengths = np.random.default_rng(seed).choice([0, 1, 100, 101, 250], 20)
    lists = [[f"v{index}" for index in range(length)] for length in lengths]
    for column in (lists, ["||".join(values) for values in lists]):
        batch = RawBatch("rows", {"tags": pa.array(column)}, np.arange(20))
        assert batch.read_lists("tags", "|").to_pylist() == [values[-100:] for values in lists]
        assert batch.cell_counts == {"truncated": {"tags": sum(lengths > 100)}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$1,234.50", 1234.5),
        ("$1,234", 1234),
        ("-$5", -5),
        ("($5.25)", -5.25),
        ("R$ 7", 7),
        ("1\u00a0234.5\u00a0€", 1234.5),
        ("USD 3", 3),
        ("12.5 %", 12.5),
        ("\u22124", -4),
        ("4.5-", -4.5),
        ("\uff11\uff12", 12),
        ("#DIV/0!", None),
        ("?", None),
        ("-", None),
        ("Null", None),
        ("n/d", None),
        ("-999", None),
    ],
)
def test_numbers_with_symbols_and_placeholders(text, expected):
    batch = RawBatch("rows", {"x": pa.array(["1.5", text, ""])}, np.arange(3))
    assert batch.read_numbers(["x"], ["N/D", "-999"])[0].to_pylist() == [1.5, expected, None]
    assert batch.cell_counts == ({"placeholder": {"x": 1}} if expected is None else {})


@pytest.mark.parametrize("text", ["$", "5 kg", "1 2", "5$5", "cheap", "inf"])
def test_other_text_in_a_numeric_column_is_rejected(text):
    batch = RawBatch("rows", {"x": pa.array(["$1", "?", text])}, np.arange(3) + 1)
    with pytest.raises(InputError, match=r"row 3, column x: .* is not a finite number"):
        batch.read_numbers(["x"])


def test_integers_round_like_decimals_and_hexadecimal_is_rejected():
    texts = ["-7", "007", "16777217", "9007199254740993"]
    for cells in (texts, [*texts, "+5", "1e3", "9" * 20]):
        (numbers,) = RawBatch("rows", {"x": pa.array(cells)}, np.arange(len(cells))).read_numbers(
            ["x"]
        )
        assert numbers.to_pylist() == np.float32(list(map(float, cells))).tolist()
    with pytest.raises(InputError, match="'0x10' is not a finite number"):
        RawBatch("rows", {"x": pa.array(["1", "0x10"])}, np.arange(2)).read_numbers(["x"])
