"""Convert raw batches into the typed features and labels that a recipe's `columns` describes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.concurrency import map_in_threads
from ctrflow.config.data import Columns, Join
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.io.cell_counts import CellCounts, sum_cell_counts
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.label_parser import LabelParser
from ctrflow.data.io.raw_batch import BATCH_WORKING_BYTES, RawBatch
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.join_keys import read_keys, reject_duplicate_keys
from ctrflow.data.schema import (
    GROUP,
    KEY,
    LABEL,
    TIME,
    WEIGHT,
    get_feature_column,
    get_id_column,
    get_segment_column,
)
from ctrflow.data.string_index import StringIndex
from ctrflow.data.time_features import read_time_features
from ctrflow.errors import InputError
from ctrflow.resource_limits import count_threads


class FeatureReader:
    """Reads features from raw batches, and joins the features of side tables.

    Numeric features are float32, categorical ones are strings, and multi-valued ones are lists of
    strings. A missing value is null.
    """

    def __init__(
        self,
        columns: Columns,
        side_tables: Sequence[pa.Table] = (),
        index_type: type[StringIndex] = CategoryIndex,
        verbatim_lists: Collection[str] = (),
    ) -> None:
        """`index_type` looks up join keys.

        `verbatim_lists` names the columns that are read with that option of `RawBatch.read_lists`.
        """
        self.columns = columns
        self.side_tables = side_tables
        self.side_table_cell_counts: CellCounts = {}
        self._verbatim_lists = verbatim_lists
        self._key_indexes = [index_type(table[KEY].combine_chunks()) for table in side_tables]

    @classmethod
    def from_side_table_files(cls, columns: Columns, paths: Sequence[Path], encoding: str) -> Self:
        """`paths` has one file for each element of `columns.joins`."""
        results = [
            _read_side_table(columns, join, path, encoding)
            for join, path in zip(columns.joins, paths, strict=True)
        ]
        reader = cls(columns, [table for table, _ in results])
        reader.side_table_cell_counts = sum_cell_counts(counts for _, counts in results)
        return reader

    def select_columns(
        self, labelled: bool, encoding: str = "utf-8", optional: Sequence[str] = ()
    ) -> ColumnSelection:
        """Return the columns to read for training if `labelled`, and otherwise for scoring.

        Rows to be scored need no label, and may contain joined features themselves.
        """
        columns = self.columns
        orders: list[Sequence[str]] = [columns.order] if columns.order else []
        numeric, labels = list(columns.numeric), (columns.label, *columns.auxiliary_labels)
        if labelled:
            metadata_columns = filter(None, (columns.weight, columns.time, columns.group))
            segments = (name for name in columns.segments if name not in columns.joined)
            required = (*labels, *columns.inputs, *metadata_columns, *segments)
            optional = (*columns.ids, *columns.champion_inputs, *optional)
            if columns.weight:
                numeric.append(columns.weight)
            if columns.threshold is not None:
                numeric.append(columns.label)
        else:
            required = columns.inputs
            optional = (*columns.joined, *optional)
            if columns.order:
                orders.append(tuple(name for name in columns.order if name not in labels))
        hints = {
            name: f"it is the key of the join of {join.file}, which must be a column of the data"
            for join in columns.joins
            for name in join.key_columns
        }
        return ColumnSelection(
            required,
            optional,
            label=columns.label if labelled else None,
            orders=orders,
            encoding=encoding,
            dialect=columns,
            numeric=numeric,
            hints=hints,
        )

    def read_features(self, batch: RawBatch) -> dict[str, pa.Array]:
        """Return each feature by its stored name. A column in `batch` overrides a joined one."""
        features = _parse_features(batch, self.columns, self._verbatim_lists)
        if self.columns.time_features:
            features |= read_time_features(batch, self.columns)
        joins = zip(self.columns.joins, self.side_tables, self._key_indexes, strict=True)
        for join, side_table, key_index in joins:
            row_indices = key_index.find_indices(read_keys(batch, join.key_columns))
            joined_rows = side_table.take(pa.array(row_indices, mask=row_indices < 0))
            for name in map(get_feature_column, join.columns):
                if name not in features:
                    features[name] = joined_rows[name].combine_chunks()
        return {name: features[name] for name in map(get_feature_column, self.columns.features)}

    def read_metadata(self, batch: RawBatch, features: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """Return the ids, and the time, group, weight and segments that are available."""
        columns, arrays = self.columns, {}
        stored_names = {TIME: columns.time, GROUP: columns.group}
        stored_names |= {get_segment_column(name): name for name in columns.segments}
        for stored_name, name in stored_names.items():
            if name and name in batch.columns:
                (arrays[stored_name],) = batch.read_categories([name])
            elif name and name in columns.joined:
                arrays[stored_name] = features[get_feature_column(name)].cast(pa.string())
        for name in (*columns.ids, *columns.champion_inputs):
            arrays[get_id_column(name)] = batch.read_ids(name)
        if columns.weight and columns.weight in batch.columns:
            (arrays[WEIGHT],) = batch.read_numbers([columns.weight])
            is_invalid = pc.less(arrays[WEIGHT], 0).fill_null(True)
            batch.reject_any(
                [columns.weight], is_invalid, "is not a weight: columns.weight must be 0 or more"
            )
        return arrays


class LabelledRowReader:
    """One pass over training files. A label that equals `columns.threshold` is null."""

    def __init__(
        self,
        feature_reader: FeatureReader,
        paths: Sequence[Path],
        encoding: str = "utf-8",
        labels_only: bool = False,
    ) -> None:
        self._feature_reader = feature_reader
        self._paths = paths
        self._encoding = encoding
        self._labels_only = labels_only
        self.label_parser = LabelParser(feature_reader.columns)
        self.empty_row_count = 0
        self.cell_counts = feature_reader.side_table_cell_counts

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        selection = self._feature_reader.select_columns(labelled=True, encoding=self._encoding)
        batches = read_raw_batches(self._paths, selection)
        thread_count = count_threads(BATCH_WORKING_BYTES)
        for batch, arrays in map_in_threads(self._convert_batch, batches, thread_count):
            self.empty_row_count += batch.skipped_row_count
            self.cell_counts = sum_cell_counts([self.cell_counts, batch.cell_counts])
            if len(batch):  # The label parser has state, so it runs in this thread.
                labels = self.label_parser.parse_labels(batch)
                auxiliary_labels = self.label_parser.parse_auxiliary_labels(batch, labels)
                yield pa.record_batch({LABEL: labels} | arrays | auxiliary_labels)

    def _convert_batch(self, batch: RawBatch) -> tuple[RawBatch, dict[str, pa.Array]]:
        """Return `batch`, and all its columns except the label by their stored names."""
        if self._labels_only or not len(batch):
            return batch, {}
        features = self._feature_reader.read_features(batch)
        return batch, features | self._feature_reader.read_metadata(batch, features)


def _parse_features(
    batch: RawBatch, columns: Columns, verbatim_lists: Collection[str] = ()
) -> dict[str, pa.Array]:
    """Parse the features that are columns of `batch`."""
    numeric, categorical, multi_valued = (
        [name for name in names if name in batch.columns]
        for names in (columns.numeric, columns.categorical, columns.list_valued)
    )
    arrays = batch.read_numbers(numeric, columns.missing_values)
    arrays += batch.read_categories(categorical)
    arrays += [
        batch.read_lists(name, columns.separator, verbatim_lists=name in verbatim_lists)
        for name in multi_valued
    ]
    stored_names = map(get_feature_column, numeric + categorical + multi_valued)
    return dict(zip(stored_names, arrays, strict=True))


def _read_side_table(
    columns: Columns, join: Join, path: Path, encoding: str
) -> tuple[pa.Table, CellCounts]:
    """Return a table of the unique KEY and the features in `join.columns`, and its cell counts."""
    key_names = join.table_key_columns
    selection = ColumnSelection(
        (*key_names, *join.columns),
        encoding=encoding,
        headerless_requirement="one",
        dialect=columns,
        numeric=[name for name in join.columns if name in columns.numeric],
        hints=dict.fromkeys(key_names, "set table_key in columns.joins to its name in this table"),
    )
    tables, cell_counts = [], []
    for batch in filter(len, read_raw_batches([path], selection)):
        for name, key_part in zip(key_names, batch.read_categories(key_names), strict=True):
            batch.reject_any([name], key_part.is_null(), "is empty; a join key must not be null")
        keys = read_keys(batch, key_names)
        feature_batch = replace(batch, columns={name: batch.columns[name] for name in join.columns})
        tables.append(pa.table({KEY: keys} | _parse_features(feature_batch, columns)))
        cell_counts.append(feature_batch.cell_counts)
    if not tables:
        raise InputError(f"{path}: there are no data rows")
    side_table = pa.concat_tables(tables).combine_chunks()
    reject_duplicate_keys(side_table[KEY], f"{path}, column {' + '.join(key_names)}")
    return side_table, sum_cell_counts(cell_counts)
