"""Stream the labelled rows of a click log, with their source row indices, as parts."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from ctrflow.concurrency import map_in_threads
from ctrflow.config.base import BaseConfig
from ctrflow.config.data import Columns, DataConfig, Source
from ctrflow.data.feature_reader import FeatureReader, LabelledRowReader
from ctrflow.data.fingerprint import open_source
from ctrflow.data.io.cell_counts import CellCounts
from ctrflow.data.io.dialect_inference import resolve_dialect
from ctrflow.data.io.locations import Location
from ctrflow.data.io.partitions import (
    group_into_parts,
    list_parts,
    read_part,
    write_mappable_part,
    write_part,
)
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.row_selection import StratifiedSelector
from ctrflow.data.schema import LABEL, ROW, get_feature_column
from ctrflow.data.short_strings import encode_strings
from ctrflow.data.synthetic import generate_click_log, write_criteo
from ctrflow.progress import report_progress
from ctrflow.resource_limits import configure_allocator, count_threads

SIDE_TABLE_DIRECTORY = "sides"
"""The subdirectory that contains one part per side table."""


class RowCounts(BaseConfig):
    """Statistics of one pass over a source."""

    row_count: int = 0
    """Includes the rows whose label equals `columns.threshold`."""
    empty_row_count: int = 0
    cell_counts: CellCounts = Field(default_factory=dict)
    negative_label: int | str | None = None
    """The label value of the negative class, such as 0, -1 or "stayed"."""


class SourceRows(Protocol):
    """The labelled rows of a source, read from its files or from the outputs of its shards."""

    columns: Columns
    """With the resolved dialect."""
    side_tables: list[pa.Table]
    row_counts: RowCounts
    """Valid after a complete pass with `read_labels` or `read_parts`."""

    def read_labels(self) -> Iterator[NDArray[np.int8]]: ...
    def read_parts(self, selector: StratifiedSelector | None) -> Iterator[pa.Table]: ...


class FileRows:
    """Implements SourceRows by parsing the source files on each pass."""

    def __init__(self, feature_reader: FeatureReader, paths: list[Path], encoding: str) -> None:
        self._feature_reader = feature_reader
        self._paths = paths
        self._encoding = encoding
        self.columns = feature_reader.columns
        self.side_tables = list(feature_reader.side_tables)
        self.row_counts = RowCounts()

    def read_labels(self) -> Iterator[NDArray[np.int8]]:
        return (batch[LABEL].to_numpy() for batch in self._read_batches(labels_only=True))

    def read_parts(self, selector: StratifiedSelector | None) -> Iterator[pa.Table]:
        batches = self._read_batches(labels_only=False)
        return group_into_parts(selector.filter_batches(batches) if selector else batches)

    def _read_batches(self, labels_only: bool) -> Iterator[pa.RecordBatch]:
        """Yield the rows with a non-null label. The ROW column is their index among all rows."""
        reader = LabelledRowReader(self._feature_reader, self._paths, self._encoding, labels_only)
        row_count = 0
        for batch in reader:
            batch = batch.add_column(0, ROW, pa.array(np.arange(len(batch)) + row_count))
            row_count += len(batch)
            report_progress(f"read {row_count:,} rows")
            yield batch.filter(batch[LABEL].is_valid()) if batch[LABEL].null_count else batch
        self.row_counts = RowCounts(
            row_count=row_count,
            empty_row_count=reader.empty_row_count,
            cell_counts=reader.cell_counts,
            negative_label=reader.label_parser.negative_label,
        )


def get_training_location(data: DataConfig, columns: Columns) -> Location:
    """Prefer files named train.*, because competition downloads also contain unlabelled files."""
    side_tables = [join.file for join in columns.joins]
    return Location(data.path or "", data.file, side_tables, preferred_patterns=["train.*"])


def resolve_shard_dialect(source: Source) -> Source:
    """Resolve the dialect before sharding, so that it does not depend on the number of shards."""
    location = get_training_location(source, source.columns)
    if not location.is_direct:  # Download only the first file.
        location = location._replace(file_range=(0, 1))
    with location.open_files() as files:
        columns = _resolve_columns(source, files.tables)
    return source.model_copy(update={"columns": columns})


@contextmanager
def open_rows(source: Source, scratch_parent: Path) -> Iterator[FileRows]:
    """Open `source` or one of its shards. Temporary files are created under `scratch_parent`."""
    location = get_training_location(source, source.columns)._replace(file_range=source.file_range)
    with open_source(source, location, scratch_parent, _write_generated_log) as files:
        # A shard already has the dialect from `resolve_shard_dialect`.
        columns = source.columns if source.file_range else _resolve_columns(source, files.tables)
        reader = FeatureReader.from_side_table_files(columns, files.side_tables, source.encoding)
        if source.first_file_index > 0:  # Only the first shard counts the side tables' cells.
            reader.side_table_cell_counts = {}
        yield FileRows(reader, files.tables, source.encoding)


def append_parts(parts: Iterable[pa.Table], columns: Columns, directory: Path) -> None:
    """Write `parts` after the parts that `directory` already has.

    Later steps read each column several times. So categorical columns are dictionary-encoded, and
    missing numbers become NaN.
    """
    converters = dict.fromkeys(map(get_feature_column, columns.categorical), encode_strings)
    converters |= dict.fromkeys(map(get_feature_column, columns.numeric), pa.ChunkedArray.to_numpy)

    def encode_and_write(indexed_part: tuple[int, pa.Table]) -> None:
        part_index, table = indexed_part

        def convert_column(name: str) -> Any:
            return converters[name](table[name]) if name in converters else table[name]

        with ThreadPoolExecutor(count_threads()) as executor:
            arrays = list(executor.map(convert_column, table.column_names))
        write_mappable_part(directory, part_index, pa.table(arrays, table.column_names))

    # One thread writes a part while the next part is read.
    indexed_parts = enumerate(parts, start=len(list_parts(directory)))
    for _ in map_in_threads(encode_and_write, indexed_parts, thread_count=1):
        pass


def write_selected_rows(
    rows: SourceRows, selector: StratifiedSelector | None, directory: Path
) -> None:
    """Write the rows that `selector` selects, and the side tables, as parts in `directory`."""
    configure_allocator()
    append_parts(rows.read_parts(selector), rows.columns, directory)
    write_side_tables(rows.side_tables, directory)


def read_part_labels(paths: Iterable[Path]) -> Iterator[NDArray[np.int8]]:
    return (read_part(path, [LABEL])[LABEL].to_numpy() for path in paths)


def write_side_tables(tables: Iterable[pa.Table], directory: Path) -> None:
    for part_index, table in enumerate(tables):
        write_part(directory / SIDE_TABLE_DIRECTORY, part_index, table)


def _resolve_columns(source: Source, paths: list[Path]) -> Columns:
    """Return `source.columns` with the dialect of the files in `paths`."""
    reader = FeatureReader(source.columns)
    selection = reader.select_columns(labelled=True, encoding=source.encoding)
    columns = resolve_dialect(source.columns, paths, selection)
    if not columns.time_features:  # The split step resolves the time's format.
        return columns
    from ctrflow.data.io.timestamp_parser import resolve_streamed_time_settings  # Loads pandas.

    batches = read_raw_batches(paths, selection._replace(dialect=columns))
    times = (batch.read_categories([str(columns.time)])[0] for batch in batches)
    return resolve_streamed_time_settings(columns, times)


def _write_generated_log(row_count: int, directory: Path) -> list[Path]:
    table, _ = generate_click_log(row_count)
    path = directory / "generated.tsv"
    write_criteo(table, path)
    return [path]
