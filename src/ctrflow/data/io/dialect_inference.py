"""Infer the dialect of the training data once, so that recipes and models can store it."""

from collections.abc import Sequence
from pathlib import Path

from ctrflow.config.data import Dialect
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.csv_dialect import find_layout
from ctrflow.data.io.formats import Format, detect_format
from ctrflow.data.io.hive_partitions import exclude_partitions
from ctrflow.data.io.reader import read_raw_batches

MAX_INSPECTED_FILES = 20


def resolve_dialect[Section: Dialect](
    columns: Section, paths: Sequence[Path], selection: ColumnSelection
) -> Section:
    """Return `columns` with the `delimiter` and `decimal` that the text files in `paths` have.

    `decimal` is null if the start of no file has a number that shows it.
    """
    text_paths = [
        path for path in paths[:MAX_INSPECTED_FILES] if detect_format(path) is Format.DELIMITED
    ]
    if not text_paths:
        return columns
    decimals = (
        (path, _find_decimal_separator(path, selection)) for path in text_paths if selection.numeric
    )
    path, decimal = next((pair for pair in decimals if pair[1]), (text_paths[0], None))
    delimiter = find_layout(path, exclude_partitions(path, selection)).delimiter
    return columns.model_copy(update={"delimiter": delimiter, "decimal": decimal})


def _find_decimal_separator(path: Path, selection: ColumnSelection) -> str | None:
    """Return the decimal separator of the first batch, or None if it is only a default."""
    batch = next(read_raw_batches([path], selection), None)
    if not batch or len(batch.decimal_separators) < 2:
        return None
    return max(batch.decimal_separators, key=batch.decimal_separators.__getitem__)
