"""Name the columns of a table whose header does not have the label, for `ctrflow init`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ctrflow.config.data import CRITEO
from ctrflow.data.io.column_selection import ColumnSelection, get_default_column_name
from ctrflow.data.io.csv_dialect import choose_delimiter, decode_head, get_modal_width, read_head
from ctrflow.data.io.formats import Format, detect_format
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.io.spreadsheets import read_xlsx_head
from ctrflow.errors import InputError


def infer_column_order(path: Path, label: str, encoding: str) -> tuple[str, Sequence[str]]:
    """Return the label's name and `columns.order`, which is empty if the header is used.

    `label` is a name, or a column number from 1.
    """
    if not label.isdecimal() and _has_label(path, ColumnSelection([label], encoding=encoding)):
        return label, ()
    criteo = ColumnSelection(CRITEO.order, orders=[CRITEO.order], encoding=encoding)
    if label.lower() in (CRITEO.label, "1") and _has_label(path, criteo):
        return CRITEO.label, CRITEO.order
    (label,), order = resolve_column_numbers(path, {"--label": label}, encoding)
    return label, order


def resolve_column_numbers(
    path: Path, columns: Mapping[str, str], encoding: str
) -> tuple[list[str], Sequence[str]]:
    """Return the names of `columns`, and `columns.order`, which is empty if the header is used.

    `columns` maps options to names, or all of them to column numbers from 1.
    """
    file_format = detect_format(path)
    are_numbers = all(value.isdecimal() for value in columns.values())
    if not are_numbers or file_format not in (Format.DELIMITED, Format.XLSX):
        return list(columns.values()), ()
    if file_format is Format.XLSX:
        column_count = get_modal_width(read_xlsx_head(path))
    else:
        head = decode_head(read_head(path, encoding))
        column_count = get_modal_width(head[choose_delimiter(head, ColumnSelection([]))])
    for option, number in columns.items():
        if not 1 <= int(number) <= column_count:
            raise InputError(
                f"{path}: {option} {number} is out of range: the file has {column_count} columns"
            )
    order = [get_default_column_name(index) for index in range(column_count)]
    return [order[int(number) - 1] for number in columns.values()], order


def _has_label(path: Path, selection: ColumnSelection) -> bool:
    """Whether the first batch can be read. With `selection.orders`, its label must be 0 or 1."""
    try:
        batch = next(read_raw_batches([path], selection), None)
    except InputError:
        return False
    if not selection.orders:
        return True
    return bool(batch and batch.read_text(CRITEO.label)[0].as_py() in ("0", "1"))
