"""Store a DataFrame or an Arrow table as a file that a pipeline's steps can read."""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ctrflow.artifacts.manifest import hash_file
from ctrflow.data.io.python_records import convert_values
from ctrflow.errors import InputError


def store_rows(rows: Any, directory: Path) -> Path:
    """Write a Parquet file that is named by its content, so that equal rows share cached steps."""
    if hasattr(rows, "iloc") and rows.ndim == 2:
        arrays = [
            convert_values(series.tolist()) if series.dtype == object else pa.array(series)
            for _, series in rows.items()
        ]
        rows = pa.table(arrays, names=list(map(str, rows.columns)))
    if not isinstance(rows, pa.Table):
        raise InputError(
            f"cannot read rows from a {type(rows).__name__}; "
            "pass a path, a DataFrame or an Arrow table"
        )
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_name:
        pq.write_table(rows, path := Path(temporary_name, "rows"))
        return path.replace(directory / f"rows-{hash_file(path)[:16]}.parquet")
