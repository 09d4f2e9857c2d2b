"""A table gives the same result in every file format."""

import json
import shutil

import pandas as pd
import pytest

from ctrflow.data.io import csv_reader, json_reader, raw_batch
from ctrflow.errors import InputError
from tests.support.shop import LONG_IDS, generate_orders, read_orders

ORDERS = generate_orders(300)
ORDERS_WITH_LISTS = ORDERS.assign(tags=ORDERS["tags"].str.split("|"))
ORDERS_WITH_FLOAT_IDS = ORDERS.astype({"customer": float})


@pytest.fixture(scope="module")
def expected_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "rows.csv"
    ORDERS.to_csv(path, index=False)
    return read_orders(path)


def make_csv_writer(frame=ORDERS, **options):
    return lambda path: frame.to_csv(path, **{"index": False} | options)


def make_edited_csv_writer(edit):
    return lambda path: path.write_text(edit(ORDERS.to_csv(index=False)))


def write_sparse_json(path):
    rows = json.loads(ORDERS_WITH_LISTS.to_json(orient="records"))
    lines = [
        json.dumps({key.upper(): value for key, value in row.items() if value is not None})
        for row in rows
    ]
    path.write_text("\n\n".join(lines))


def write_partitioned_directory(path):
    (path / "month=1").mkdir(parents=True)
    (path / "_SUCCESS").touch()
    (path / "README.md").write_text("About these files")
    ORDERS[:100].to_csv(path / "month=1" / "day_2.csv", index=False)
    ORDERS_WITH_FLOAT_IDS[100:200].iloc[:, ::-1].to_parquet(path / "month=1" / "day_9.parquet")
    ORDERS[200:].to_csv(path / "month=1" / "day_10.tsv.gz", sep="\t", index=False)


def make_archive_writer(archive_format):
    def write(path):
        (directory := path.with_name("content")).mkdir()
        ORDERS.to_csv(directory / "train.txt", index=False)
        ORDERS.drop(columns="clicked").to_csv(directory / "test.txt", index=False)
        shutil.move(shutil.make_archive(path.with_name("made"), archive_format, directory), path)

    return write


WRITERS = {
    "tabs.tsv.bz2": make_csv_writer(sep="\t"),
    "float ids.csv": make_csv_writer(ORDERS_WITH_FLOAT_IDS),
    "decimal commas.csv": make_csv_writer(ORDERS_WITH_FLOAT_IDS, sep=";", decimal=","),
    "excel.csv": make_csv_writer(encoding="utf-8-sig", lineterminator="\r\n", index=True),
    "grouped.csv": make_csv_writer(
        ORDERS.assign(**{"unit price": ORDERS["unit price"].map("{:,.2f}".format)})
    ),
    "names.csv": make_csv_writer(
        ORDERS.rename(columns=lambda name: f" {name.upper().replace(' ', '_')}")
    ),
    "words.csv": make_csv_writer(ORDERS.assign(clicked=ORDERS["clicked"].map({0: "No", 1: "YES"}))),
    "title.csv": make_edited_csv_writer(
        lambda rows: f"Orders clicked\n2026-12-01,,\n\n{rows},,,,,,,,\n"
    ),
    "concatenated.csv": make_edited_csv_writer(
        lambda rows: rows.replace("\no150,", f"\n{rows.splitlines()[0]}\no150,")
    ),
    "notes.csv": make_csv_writer(ORDERS.assign(note="two\nlines, and a comma")),
    "typed.parquet": ORDERS_WITH_LISTS.astype({"country": "category", "clicked": bool}).to_parquet,
    "float ids.parquet": ORDERS_WITH_FLOAT_IDS.to_parquet,
    "rows.jsonl.gz": lambda path: ORDERS_WITH_FLOAT_IDS.to_json(path, orient="records", lines=True),
    "sparse.jsonl": write_sparse_json,
    "array.json": lambda path: ORDERS_WITH_LISTS.to_json(path, orient="records", indent=2),
    "rows.feather": ORDERS_WITH_LISTS.astype({"country": "category"}).to_feather,
    "rows.xlsx": lambda path: ORDERS.to_excel(path, index=False, startrow=2, startcol=1),
    "rows.csv.xz": make_csv_writer(),
    "ROWS.CSV.GZ": make_csv_writer(compression="gzip"),
    "000000_0": ORDERS_WITH_LISTS.to_parquet,
    "rows.parquet.gzip": lambda path: ORDERS_WITH_LISTS.to_parquet(path, compression="gzip"),
    "part-0.snappy.parquet": ORDERS_WITH_LISTS.to_parquet,
    "spaces.txt": make_csv_writer(sep=" "),
    "aligned.txt": lambda path: path.write_text(
        ORDERS_WITH_FLOAT_IDS.rename(columns={"unit price": "unit_price"})
        .replace({"tags": {"": "|"}})
        .to_string(index=False, na_rep='""')
    ),
    "wrapped header.csv": make_csv_writer(ORDERS.rename(columns={"unit price": "unit\nprice"})),
    "carriage returns.csv": make_csv_writer(lineterminator="\r"),
    "directory": write_partitioned_directory,
    "download.tar.gz": make_archive_writer("gztar"),
    "download.zip": make_archive_writer("zip"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("small_blocks", [False, True])
def test_every_format_gives_the_same_table(
    tmp_path, expected_table, monkeypatch, name, small_blocks
):
    if small_blocks:
        monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 500)
        monkeypatch.setattr(raw_batch, "CELLS_PER_BATCH", 20)
        monkeypatch.setattr(json_reader, "BATCH_SIZE", 3)
    WRITERS[name](tmp_path / name)
    assert read_orders(tmp_path / name).to_pydict() == expected_table.to_pydict()


def test_categories_are_read_verbatim(expected_table):
    assert set(expected_table["x:sku"].to_pylist()) == set(LONG_IDS)
    assert set(expected_table["x:country"].to_pylist()) == {"NA", "DE", "한국", "None"}
    assert expected_table["x:customer"].to_pylist() == [
        None if pd.isna(customer) else str(customer) for customer in ORDERS["customer"]
    ]
    assert expected_table["x:tags"].to_pylist() == [
        list(tags.replace("|", "")) for tags in ORDERS["tags"]
    ]


def test_glob_utf_16_and_headerless_files_give_the_same_table(tmp_path, expected_table):
    write_partitioned_directory(tmp_path / "parts")
    assert read_orders(tmp_path / "parts" / "*" / "day_*") == expected_table
    ORDERS.to_csv(tmp_path / "wide.txt", index=False, sep="\t", encoding="utf-16")
    assert read_orders(tmp_path / "wide.txt", encoding="utf-16") == expected_table
    ORDERS.to_csv(tmp_path / "bare.csv", index=False, header=False)
    assert read_orders(tmp_path / "bare.csv", order=list(ORDERS)) == expected_table
    with pytest.raises(
        InputError, match=r"no header has the column clicked .* needs columns\.order"
    ):
        read_orders(tmp_path / "bare.csv")


def replace_row_8(column, value, frame=ORDERS):
    return frame.assign(**{column: frame[column].mask(frame.index == 7, value)})


INVALID_FILES = {
    "a.parquet": (
        replace_row_8("unit price", float("inf")).to_parquet,
        "row 8, column unit price: 'inf'",
    ),
    "b.parquet": (
        replace_row_8("customer", 1e18, ORDERS_WITH_FLOAT_IDS).to_parquet,
        "the float 1e.18 exceeds 2.53, so it may have lost digits",
    ),
    "c.parquet": (
        ORDERS_WITH_LISTS.assign(sku=ORDERS_WITH_LISTS["tags"]).to_parquet,
        "lists go under columns.multi_valued",
    ),
    "d.parquet": (make_csv_writer(), "cannot be read"),
    "e.jsonl": (lambda path: ORDERS.to_json(path, indent=2), "line 1: not one JSON object"),
    "e.json": (lambda path: ORDERS.to_json(path, orient="values"), "record 1: not a JSON object"),
    "e.xlsx": (make_csv_writer(), "not a valid .xlsx workbook"),
    "e.xls": (make_csv_writer(), "the .xls format is not supported"),
    "e.ffm": (
        make_edited_csv_writer(lambda rows: "0 0:3:1 1:100:0.5\n" * 5),
        "libffm format is not supported",
    ),
    "e.txt": (
        make_edited_csv_writer(lambda rows: "+1 3:1 10:2e-3\n" * 5),
        "libsvm format is not supported",
    ),
    "f.jsonl": (
        lambda path: ORDERS.drop(columns="sku").to_json(path, orient="records", lines=True),
        "has no column sku",
    ),
    "h.csv": (
        make_edited_csv_writer(lambda rows: rows + "only an id,,,,,,,,\n"),
        "line 302, column clicked: ''",
    ),
    "i.csv": (
        make_edited_csv_writer(lambda rows: rows + "x" * 9_000_000),
        "exceeds the limit of 1,048,576",
    ),
    "j.csv": (make_edited_csv_writer(lambda rows: "c," * 10_000 + rows), "the limit is 10,000"),
    "k.zip": (make_csv_writer(compression=None), "k.zip: cannot be extracted"),
    "l": (lambda path: path.mkdir(), "contains no data files"),
    "m*": (lambda path: None, "no such file"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, name):
    write, message = INVALID_FILES[name]
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read_orders(tmp_path / name)


def test_error_in_an_archive_member_names_the_archive(tmp_path):
    make_archive_writer("gztar")(tmp_path / "data.tar.gz")
    with pytest.raises(InputError, match=r"data\.tar\.gz/train\.txt: the header has no column age"):
        read_orders(tmp_path / "data.tar.gz", numeric=["age"])
