"""Reading delimited text in Criteo's format, and the line numbers of its errors."""

import gzip
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pytest

from ctrflow.config.data import CRITEO
from ctrflow.data.feature_reader import FeatureReader, LabelledRowReader
from ctrflow.data.io import csv_reader
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.synthetic import generate_click_log, write_criteo
from ctrflow.errors import InputError

HEADER = ["label", *CRITEO.features]


def read_criteo(path):
    return pa.Table.from_batches(LabelledRowReader(FeatureReader(CRITEO), [path])).rename_columns(
        HEADER
    )


def join_rows(rows, delimiter="\t", line_ending="\n"):
    return "".join(delimiter.join(row) + line_ending for row in rows)


def replace_cell_and_join(rows, row, column, value):
    rows[row][HEADER.index(column)] = value
    return join_rows(rows)


@pytest.fixture
def rows(log):
    return [line.split("\t") for line in log.read_text().splitlines()[:80]]


@pytest.mark.parametrize("name", ["log.tsv", "log.tsv.gz"])
def test_values_survive_a_round_trip(tmp_path, name):
    table, _ = generate_click_log(500)
    write_criteo(table, tmp_path / name)
    assert read_criteo(tmp_path / name).to_pydict() == table.to_pydict()


TEXT_VARIANTS = {
    "commas": lambda rows: join_rows(rows, ","),
    "semicolons and a header": lambda rows: join_rows([HEADER, *rows], ";"),
    "trailing tabs": lambda rows: join_rows(rows, line_ending="\t\n"),
    "crlf": lambda rows: join_rows(rows, line_ending="\r\n"),
    "byte-order mark": lambda rows: "\ufeff" + join_rows(rows),
    "no last newline": lambda rows: join_rows(rows)[:-1],
    "empty rows": lambda rows: join_rows([[], *rows[:5], [], [""] * 40, ["  "], *rows[5:], []]),
    "title": lambda rows: join_rows([["Clicks, by day"], [], HEADER, *rows], ","),
    "padded title": lambda rows: join_rows([["Export"] + [""] * 39, HEADER, *rows], ","),
    "header in another case": lambda rows: join_rows(
        [[f" {name.swapcase()}" for name in HEADER], *rows]
    ),
    "reordered": lambda rows: join_rows([row[::-1] for row in [HEADER, *rows]]),
    "id column": lambda rows: join_rows([["Id", *HEADER], *(["7", *row] for row in rows)], ","),
    "quoted": lambda rows: join_rows([[f'"{cell}"' for cell in row] for row in rows], ","),
    "spaces": lambda rows: join_rows(rows, ", "),
    "true and false": lambda rows: join_rows([[str(row[0] == "1"), *row[1:]] for row in rows]),
    "minus one": lambda rows: join_rows([[row[0].replace("0", "-1"), *row[1:]] for row in rows]),
    "floats and NA": lambda rows: join_rows(
        [[f"{cell}.0" if cell else "NA" for cell in row[:14]] + row[14:] for row in rows]
    ),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_give_the_same_table(tmp_path, rows, variant):
    (tmp_path / "clean").write_text(join_rows(rows))
    (tmp_path / "other").write_bytes(TEXT_VARIANTS[variant](rows).encode())
    assert read_criteo(tmp_path / "other") == read_criteo(tmp_path / "clean")


def test_categories_are_read_verbatim(tmp_path, rows):
    values = ["00123456", "1e500000", "NA", "12345678901234567890"]
    for row, value in zip(rows, values, strict=False):
        row[-1] = value
    (tmp_path / "log").write_text(join_rows(rows[:4]))
    assert read_criteo(tmp_path / "log")["C26"].to_pylist() == values


INVALID_TEXTS = {
    "no label: rows have 39 fields": lambda rows: join_rows([row[1:] for row in rows]),
    "no label: the header": lambda rows: join_rows([row[1:] for row in [HEADER, *rows]]),
    "header has no column C26": lambda rows: join_rows([row[:-1] for row in [HEADER, *rows]]),
    "header repeats the column I1": lambda rows: join_rows(
        [[*row, row[1]] for row in [HEADER, *rows]]
    ),
    "line 1: expected 40 fields, found 38": lambda rows: join_rows([rows[0][:38], *rows]),
    "line 4: expected 40 fields, found 41": lambda rows: join_rows(
        [HEADER, rows[0], [], [*rows[1], ""]]
    ),
    "line 3, column label: '2'": lambda rows: replace_cell_and_join(rows, 2, "label", "2"),
    "line 1, column label: ''": lambda rows: replace_cell_and_join(rows, 0, "label", ""),
    "line 70, column I5: '1,382'": lambda rows: replace_cell_and_join(rows, 69, "I5", "1,382"),
    "line 2, column I1: 'inf'": lambda rows: replace_cell_and_join(rows, 1, "I1", "inf"),
    "mixes the labels 0 and -1": lambda rows: replace_cell_and_join(rows, 60, "label", "-1"),
    "'2.382' is ambiguous": lambda rows: replace_cell_and_join(rows, 4, "I2", "2.382").replace(
        "\t", ";"
    ),
    "found no rows": lambda rows: "",
    "line 1: the line exceeds the limit": lambda rows: "x" * 2_000_000,
}


@pytest.mark.parametrize("message", INVALID_TEXTS)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, rows, message):
    (tmp_path / "log").write_text(INVALID_TEXTS[message](rows))
    with pytest.raises(InputError, match=message):
        read_criteo(tmp_path / "log")


@pytest.mark.parametrize("seed", range(8))
def test_error_has_the_line_number_in_any_block(tmp_path, rows, monkeypatch, seed):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 2048)
    rng = np.random.default_rng(seed)
    invalid_row = rows[rng.integers(len(rows))]
    if seed % 2:
        invalid_row.pop()
    else:
        invalid_row[3] = "x"
    for index in rng.integers(len(rows), size=10):
        rows.insert(index, [" "] * rng.integers(3))
    (tmp_path / "log").write_text(join_rows(rows))
    with pytest.raises(InputError, match=rf"line {rows.index(invalid_row) + 1}\b"):
        read_criteo(tmp_path / "log")


@pytest.mark.parametrize("invalid_row_index", [None, 150, 20_000])
@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8", ","), ("cp1252", ","), ("utf-8", "::")]
)
def test_transcoded_chunks_keep_row_count_and_line_numbers(
    tmp_path, monkeypatch, encoding, delimiter, invalid_row_index
):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 4096)
    rows = [["user", "item"], *[["1", "é"]] * 40_000]
    if invalid_row_index:
        rows[invalid_row_index] = ["x"]
    (tmp_path / "log").write_text(join_rows(rows, delimiter), encoding)
    selection = ColumnSelection(["user", "item"], encoding=encoding)
    with (
        pytest.raises(InputError, match=f"line {invalid_row_index + 1}:")
        if invalid_row_index
        else nullcontext()
    ):
        assert sum(map(len, csv_reader.read_delimited(tmp_path / "log", selection))) == 40_000


def test_unreadable_file_is_rejected_with_its_name(tmp_path, log):
    compressed = gzip.compress(log.read_bytes())
    (tmp_path / "truncated.gz").write_bytes(compressed[:-100])
    (tmp_path / "unnamed").write_bytes(compressed)
    for name, message in [
        ("truncated.gz", "cannot be read: Truncated"),
        ("unnamed", "not UTF-8 text"),
    ]:
        with pytest.raises(InputError, match=f"{name}: {message}"):
            read_criteo(tmp_path / name)
