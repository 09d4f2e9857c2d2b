"""Quotes in delimited text never cause a row to be dropped."""

import csv
import io
import random

import numpy as np
import pytest

from ctrflow.config.data import Dialect
from ctrflow.data.io import csv_reader
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.errors import InputError
from tests.support.tables import read_table

TOKENS = ["a", "bc", "é", '"', '""', ",", ";", "\t", "|", " ", "\n", "\r\n", "'", "\\"]


def read_rows(path, names, **dialect):
    """Return the rows, and their line numbers."""
    rows, line_numbers = [], []
    for batch in read_raw_batches([path], ColumnSelection(names, dialect=Dialect(**dialect))):
        rows += map(list, zip(*(batch.columns[name].to_pylist() for name in names), strict=True))
        line_numbers += batch.row_numbers.tolist()
    return rows, line_numbers


def write_unquoted(path, header, rows, delimiter):
    path.write_text("".join(delimiter.join(row) + "\n" for row in [header, *rows]))


def generate_cell(rng, tokens):
    return "".join(rng.choices(tokens, k=rng.randrange(6)))


@pytest.mark.parametrize("seed", range(60))
def test_rows_written_by_csv_writer_equal_rows_read(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", rng.choice([37, 300, 1 << 20]))
    header = [f"name{index}" for index in range(rng.randint(2, 5))]
    id_index = rng.randrange(len(header))
    rows = [[generate_cell(rng, TOKENS) for _ in header] for _ in range(80)]
    for number, row in enumerate(rows):
        row[id_index] = str(number)
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    expected_lines = []
    for row in [header, *rows]:
        expected_lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    (tmp_path / "rows.txt").write_bytes(text.getvalue().encode())
    assert read_rows(tmp_path / "rows.txt", header) == (rows, expected_lines[1:])


@pytest.mark.parametrize("seed", range(30))
def test_rows_written_with_bare_quotes_equal_rows_read(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", rng.choice([37, 300, 1 << 20]))
    header = ["id", *(f"name{index}" for index in range(rng.randint(1, 4)))]
    cells = ['"red shoes', 'monitor 27"', '"Weird Al" Yankovic', '5" x 7"', "a, b", *["hat"] * 15]
    rows = [[str(number), *rng.choices(cells, k=len(header) - 1)] for number in range(120)]
    write_unquoted(tmp_path / "rows.txt", header, rows, rng.choice(["\t", "|", "::"]))
    assert read_rows(tmp_path / "rows.txt", header) == (rows, list(range(2, 122)))


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_unclosed_quote_in_unused_column_after_first_chunk_keeps_every_row(tmp_path, delimiter):
    rows = [[str(number % 2), "padding" * 10, f"s{number}"] for number in range(9000)]
    rows[8000][1] = '"never closed'
    write_unquoted(tmp_path / "log", ["label", "query", "site"], rows, delimiter)
    actual, _ = read_rows(tmp_path / "log", ["label", "site"])
    assert actual == [[label, site] for label, _, site in rows]


def test_unclosed_quote_does_not_affect_valid_quoted_cells(tmp_path):
    (tmp_path / "log").write_text('id,a,b\n1,"x,"y, z"\n2,"two\nlines",""""\n3, "p, q" ,r\n')
    expected = [["1", '"x', "y, z"], ["2", "two\nlines", '"'], ["3", "p, q", "r"]]
    assert read_rows(tmp_path / "log", ["id", "a", "b"]) == (expected, [2, 3, 5])


def test_multiline_cell_with_a_comma_on_each_line_is_one_cell(tmp_path):
    review = "Dear all\nwell, fine\nthen, again\nyes, no\nregards, me"
    (tmp_path / "log").write_text(f'stars,review\n4,good\n5,"{review}"\n')
    assert read_rows(tmp_path / "log", ["review"])[0] == [["good"], [review]]


def test_quote_pair_around_valid_csv_rows_names_both_lines(tmp_path):
    rows = [[str(number % 2), "hat"] for number in range(100)]
    rows[20][1], rows[60][1] = '"red shoes', 'monitor 27"'
    write_unquoted(tmp_path / "log", ["label", "query"], rows, ",")
    with pytest.raises(InputError, match="line 22: a quote opens here and closes on line 62"):
        read_rows(tmp_path / "log", ["label"])
    assert read_rows(tmp_path / "log", ["label", "query"], multiline=False)[0] == rows
    assert len(read_rows(tmp_path / "log", ["label"], multiline=True)[0]) == 60


def test_quote_pair_around_rows_and_a_ragged_line_is_rejected(tmp_path):
    rows = [[str(number % 2), "s", "hat"] for number in range(100)]
    rows[20][2], rows[40], rows[60][2] = '"red shoes', ["1"], 'monitor 27"'
    write_unquoted(tmp_path / "log", ["label", "site", "query"], rows, "\t")
    with pytest.raises(InputError, match="line 22: a quote opens here"):
        read_rows(tmp_path / "log", ["label"])


def test_short_csv_row_is_not_padded_by_splitting_a_quoted_cell(tmp_path):
    (tmp_path / "log").write_text('a,b,c\n1,2,3\n1,"x,y"\n')
    with pytest.raises(InputError, match="line 3: expected 3 fields, found 2"):
        read_rows(tmp_path / "log", ["a"])


@pytest.mark.parametrize("seed", range(40))
def test_vectorized_path_equals_record_parser_on_malformed_text(tmp_path, monkeypatch, seed):
    rng, path = random.Random(seed), tmp_path / "log"
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", rng.choice([60, 1 << 20]))
    delimiter = rng.choice(",\t")
    cells = ['"a\nb"', '"a,\t\n\n1,\t,\tc"', '"say ""x""\r\ny"', '"q"', *["hat"] * 6]
    cells += rng.choices(['"open', 'shut"', '"Al" Y', '""', '"a\n7,\tb,\tc"'], k=rng.randrange(3))
    rows = [[str(number), *rng.choices(cells, k=2)] for number in range(rng.choice([4, 40]))]
    write_unquoted(path, ["id", "a", "b"], [["0", "x", "y"]] * 60 + rows, delimiter)

    def read_rows_or_error():
        try:
            return read_rows(path, ["id", "a", "b"])
        except InputError as error:
            return str(error)

    def mark_every_line(data, offsets, delimiter, width):
        return np.arange(len(offsets) - 1), np.ones(len(offsets) - 1, np.int64)

    actual = read_rows_or_error()
    monkeypatch.setattr(csv_reader, "find_irregular_lines", mark_every_line)
    assert actual == read_rows_or_error()


def test_quotes_escaped_with_a_backslash_are_read(tmp_path):
    (tmp_path / "log.csv").write_text('label,title\n1,"say \\"hi\\", then go"\n0,plain\n')
    titles = read_table(tmp_path / "log.csv", categorical=["title"])["title"]
    assert titles == ['say "hi", then go', "plain"]
