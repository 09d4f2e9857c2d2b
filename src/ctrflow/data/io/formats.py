"""Identify the format of a table file."""

from enum import Enum, auto
from pathlib import Path

from ctrflow.data.io.streams import explain_read_errors, get_compression
from ctrflow.errors import InputError


class Format(Enum):
    DELIMITED = auto()
    PARQUET = auto()
    FEATHER = auto()
    JSON = auto()
    XLSX = auto()


FORMAT_BY_EXTENSION = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), Format.PARQUET),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), Format.FEATHER),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSON),
    **dict.fromkeys((".xlsx", ".xlsm"), Format.XLSX),
}
UNSUPPORTED_EXTENSIONS = (".xls", ".xlsb", ".ods", ".orc", ".avro", ".pkl", ".pickle", ".h5")
PARQUET_MAGIC = b"PAR1"


def get_extension(path: Path) -> str:
    """Return the lower-case extension that precedes any compression extension."""
    return Path(path.stem if get_compression(path) else path.name).suffix.lower()


def get_format(path: Path) -> Format:
    """Return the format that the extension of `path` names."""
    if (extension := get_extension(path)) in UNSUPPORTED_EXTENSIONS:
        raise InputError(
            f"{path}: the {extension} format is not supported; "
            "use CSV, TSV, Parquet, Feather, JSON or .xlsx"
        )
    return FORMAT_BY_EXTENSION.get(extension, Format.DELIMITED)


def detect_format(path: Path) -> Format:
    """Detect Parquet by content, since Hive and Spark use names such as 000000_0."""
    return Format.PARQUET if has_parquet_magic(path) else get_format(path)


def has_parquet_magic(path: Path) -> bool:
    with explain_read_errors(path), path.open("rb") as file:
        return file.read(len(PARQUET_MAGIC) + 1) == PARQUET_MAGIC + b"\x15"
