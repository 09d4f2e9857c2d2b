"""The sample step: write a label-stratified sample of a click log as parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ctrflow.artifacts.manifest import create_atomic_directory, hash_json, write_manifest
from ctrflow.config.base import BaseConfig
from ctrflow.config.data import CRITEO, BaseSource, Columns, DataConfig, SampleConfig, Source
from ctrflow.data.feature_reader import FeatureReader
from ctrflow.data.fingerprint import fingerprint_files
from ctrflow.data.fixed_splits import append_fixed_split, fingerprint_fixed_splits
from ctrflow.data.io.cell_counts import CellCounts, describe_cell_counts, sum_cell_counts
from ctrflow.data.io.partitions import list_parts
from ctrflow.data.labelled_source import (
    RowCounts,
    SourceRows,
    append_parts,
    get_training_location,
    open_rows,
    read_part_labels,
    resolve_shard_dialect,
    write_selected_rows,
)
from ctrflow.data.repeated_records import COMPLETE_ROWS_DIRECTORY, has_frequent_repeats
from ctrflow.data.row_selection import StratifiedSelector
from ctrflow.data.schema import LabelCounts
from ctrflow.data.shards import ShardRows, read_keys
from ctrflow.errors import InputError

FIXED_ROWS_DIRECTORY = "fixed"
"""In a sample of keys: the rows of the fixed splits with their features, as no shard has those."""


class SampleSummary(BaseConfig):
    columns: Columns
    before: LabelCounts
    """The label counts of the source."""
    after: LabelCounts
    """The label counts of the sample."""
    empty_rows: int
    rows_at_threshold: int
    """The number of rows that are excluded because their label equals `columns.threshold`."""
    cell_counts: CellCounts = Field(default_factory=dict)
    fixed_splits: dict[str, LabelCounts] = Field(default_factory=dict)
    """The splits with their own files, whose rows come last. `before` and `after` include them."""

    def describe_cell_counts(self) -> str:
        return describe_cell_counts(self.cell_counts)

    def describe_excluded_rows(self) -> str:
        """Return a summary such as "3 empty and 20 at the label's threshold", or ""."""
        counts = {"empty": self.empty_rows, "at the label's threshold": self.rows_at_threshold}
        return " and ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)


def fingerprint_click_log(
    data: DataConfig,
    columns: Columns = CRITEO,
    shards: int = 1,
    fixed_split_paths: Mapping[str, str] | None = None,
) -> Source:
    """Fingerprint `data`, and divide its files into at most `shards` contiguous ranges."""
    selection = FeatureReader(columns).select_columns(labelled=True, encoding=data.encoding)
    location = get_training_location(data, columns)
    base_source, file_hashes = fingerprint_files(data, location, selection)
    fixed_splits = fingerprint_fixed_splits(
        fixed_split_paths or {}, data.encoding, columns, file_hashes
    )
    source = Source(**dict(base_source), columns=columns, fixed_splits=fixed_splits)
    table_count = len(file_hashes) - len(columns.joins)
    if shards <= 1 or table_count <= 1:
        return source

    shard_count = min(shards, table_count)
    boundaries = np.linspace(0, table_count, shard_count + 1).round().astype(int).tolist()
    side_table_hashes = file_hashes[table_count:]
    shard_ranges = tuple(
        (start, stop, hash_json(file_hashes[start:stop] + side_table_hashes))
        for start, stop in pairwise(boundaries)
    )
    return resolve_shard_dialect(source.model_copy(update={"shards": shard_ranges}))


def write_sample(
    source: Source,
    config: SampleConfig,
    output_directory: Path,
    shard_directories: Sequence[Path] = (),
    write_extra_files: Callable[[Path], object] = lambda directory: None,
) -> SampleSummary:
    """Write `config.rows` rows in source order, or all rows if the source has no more.

    Sampling reads the source twice, first only its labels. With `shard_directories`, the rows or
    the keys that `write_shard` wrote replace the source files. Keys give a sample of keys.
    """
    row_context: AbstractContextManager[SourceRows]
    if shard_directories:
        row_context = nullcontext(ShardRows(source, shard_directories))
    else:
        row_context = open_rows(source, output_directory.parent)
    with create_atomic_directory(output_directory) as directory, row_context as rows:
        write_extra_files(directory)
        source_counts, sample_counts = _write_sampled_rows(rows, config, source.name, directory)
        keys = rows if isinstance(rows, ShardRows) and rows.has_only_keys else None
        if keys:
            keys.write_ranges(directory)
        all_row_counts, fixed_counts = [rows.row_counts], {}
        append_split = _append_fixed_keys if keys else append_fixed_split
        for split, fixed_source in source.fixed_splits.items():
            part_count = len(list_parts(directory))
            all_row_counts.append(row_counts := append_split(fixed_source, rows, directory))
            counts = _count_labels(read_part_labels(list_parts(directory)[part_count:]))
            _require_both_classes(counts, row_counts, fixed_source.name)
            fixed_counts[split] = counts
        source_counts = sum(fixed_counts.values(), source_counts)
        sample_counts = sum(fixed_counts.values(), sample_counts)
        if keys and has_frequent_repeats(directory, rows.columns, sample_counts.total):
            write_sample(source, config, directory / COMPLETE_ROWS_DIRECTORY)
        summary = SampleSummary(
            columns=rows.columns,
            before=source_counts,
            after=sample_counts,
            empty_rows=sum(counts.empty_row_count for counts in all_row_counts),
            rows_at_threshold=sum(counts.row_count for counts in all_row_counts)
            - source_counts.total,
            cell_counts=sum_cell_counts(counts.cell_counts for counts in all_row_counts),
            fixed_splits=fixed_counts,
        )
        write_manifest(directory, summary, note=_describe_sample(summary, source, config))
    return summary


def _write_sampled_rows(
    rows: SourceRows, config: SampleConfig, source_name: str, directory: Path
) -> tuple[LabelCounts, LabelCounts]:
    """Return the label counts of the source, and those of the sample."""
    source_counts = selector = None
    if config.rows is not None:
        source_counts = _count_labels(rows.read_labels())
        _require_both_classes(source_counts, rows.row_counts, source_name)
        if config.rows < source_counts.total:
            selector = StratifiedSelector(source_counts, config.rows, config.seed)
    write_selected_rows(rows, selector, directory)
    sample_counts = _count_labels(read_part_labels(list_parts(directory)))
    sample_name = f"the sample of {source_name}" if selector else source_name
    _require_both_classes(sample_counts, rows.row_counts, sample_name)
    return source_counts or sample_counts, sample_counts


def _append_fixed_keys(source: BaseSource, training_rows: SourceRows, directory: Path) -> RowCounts:
    rows_directory, columns = directory / FIXED_ROWS_DIRECTORY, training_rows.columns
    first_part_index = len(list_parts(rows_directory))
    row_counts = append_fixed_split(source, training_rows, rows_directory)
    keys = read_keys(list_parts(rows_directory)[first_part_index:], columns)
    append_parts(keys, columns, directory)
    return row_counts


def _describe_sample(summary: SampleSummary, source: Source, config: SampleConfig) -> str:
    unit = "rows" if source.path else "generated rows"
    note = f"{summary.after.total:,} of {summary.before.total:,} {unit}"
    if config.rows is not None and config.rows > summary.before.total:
        note += f" (sample.rows is {config.rows:,})"
    note += f", {summary.after.ratio:.1%} clicks"
    if excluded_rows := summary.describe_excluded_rows():
        note += f"; excluded: {excluded_rows}"
    if summary.cell_counts:
        note += f"; {summary.describe_cell_counts()}"
    return note


def _count_labels(batches: Iterable[NDArray[np.int8]]) -> LabelCounts:
    counts = (LabelCounts.from_labels(labels) for labels in batches if len(labels))
    return sum(counts, LabelCounts(total=0, clicks=0, non_clicks=0, ratio=0))


def _require_both_classes(counts: LabelCounts, row_counts: RowCounts, name: str) -> None:
    if not counts.total:
        row_type = "labelled" if row_counts.row_count else "data"
        raise InputError(f"{name}: there are no {row_type} rows")
    if not (counts.clicks and counts.non_clicks):
        class_name = "clicks" if counts.clicks else "non-clicks"
        raise InputError(f"{name} has a single class: all {counts.total:,} rows are {class_name}")
