"""Stream table files of any supported format as raw batches."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ctrflow.data.io.arrow_reader import read_feather, read_parquet
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.csv_reader import read_delimited
from ctrflow.data.io.duplicate_files import DuplicateDetector
from ctrflow.data.io.formats import Format, detect_format
from ctrflow.data.io.hive_partitions import read_partitioned
from ctrflow.data.io.json_reader import read_json
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.spreadsheets import read_xlsx

READERS = {
    Format.DELIMITED: read_delimited,
    Format.PARQUET: read_parquet,
    Format.FEATHER: read_feather,
    Format.JSON: read_json,
    Format.XLSX: read_xlsx,
}


def read_raw_batches(paths: Sequence[Path], selection: ColumnSelection) -> Iterator[RawBatch]:
    """Yield the selected columns of each file. Raise InputError if a file duplicates another."""
    detector = DuplicateDetector(_read_file, selection)
    for path in paths:
        yield from detector.read_checked(path) if len(paths) > 1 else _read_file(path, selection)


def validate_files(paths: Sequence[Path], selection: ColumnSelection) -> None:
    """Read the first batch of each file, to detect missing columns and duplicate files early."""
    detector = DuplicateDetector(_read_file, selection)
    for path in paths:
        next(detector.read_checked(path), None)


def _read_file(path: Path, selection: ColumnSelection) -> Iterator[RawBatch]:
    return read_partitioned(READERS[detect_format(path)], path, selection)
