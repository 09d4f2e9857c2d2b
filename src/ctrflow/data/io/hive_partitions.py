"""Read Hive partition columns, which are stored in directory names such as day=2026-01-01."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ctrflow.config.data import normalize_column_name
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.locations import SCRATCH_PREFIX
from ctrflow.data.io.raw_batch import RawBatch

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parse_partitions(path: Path) -> dict[str, str | None]:
    """Return the value of each `name=value` directory in `path`."""
    # The directories above a temporary copy are not part of the data's location.
    directories = takewhile(
        lambda name: not name.startswith(SCRATCH_PREFIX), path.parent.parts[::-1]
    )
    pairs = (directory.partition("=") for directory in reversed([*directories]))
    return {
        unquote(name): None if value == NULL_PARTITION else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def exclude_partitions(path: Path, selection: ColumnSelection) -> ColumnSelection:
    """Return the selection for the file itself, in which partition columns are optional."""
    partitions = set(map(normalize_column_name, parse_partitions(path)))
    excluded = [name for name in selection.required if normalize_column_name(name) in partitions]
    if not excluded:
        return selection
    return selection._replace(
        required=[name for name in selection.required if name not in excluded],
        optional=None if selection.optional is None else [*excluded, *selection.optional],
    )


def read_partitioned(
    read: Callable[[Path, ColumnSelection], Iterator[RawBatch]],
    path: Path,
    selection: ColumnSelection,
) -> Iterator[RawBatch]:
    """Add the selected partition columns. A column in the file takes precedence."""
    selected = {
        normalize_column_name(name): name
        for name in (*(selection.optional or ()), *selection.required)
    }
    partitions = {
        selected.get(normalize_column_name(name), name): (name, pa.scalar(value, pa.string()))
        for name, value in parse_partitions(path).items()
        if selection.optional is None or normalize_column_name(name) in selected
    }
    for batch in read(path, exclude_partitions(path, selection)):
        if partitions:
            file_columns = {normalize_column_name(name): name for name in batch.columns}
            columns, source_names = dict(batch.columns), dict(batch.source_names)
            for name, (source_name, value) in partitions.items():
                if (file_column := file_columns.get(normalize_column_name(name))) is None:
                    columns[name], source_names[name] = pa.repeat(value, len(batch)), source_name
                elif file_column != name:
                    columns[name] = columns.pop(file_column)
            batch = replace(batch, columns=columns, source_names=source_names)
        yield batch
