"""The split step: assign every sampled row to the training, validation or test split."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.arrays import count_bins
from ctrflow.artifacts.manifest import create_atomic_directory, read_summary, write_manifest
from ctrflow.config.base import BaseConfig
from ctrflow.config.data import Columns, SplitConfig
from ctrflow.data.groups import encode_groups
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.io.partitions import read_array, read_column, write_part
from ctrflow.data.repeated_records import find_repeats
from ctrflow.data.sampling import SampleSummary
from ctrflow.data.schema import (
    GROUP,
    LABEL,
    ROW,
    SPLIT,
    SPLITS,
    TIME,
    WEIGHT,
    LabelCounts,
    get_label_column,
)
from ctrflow.data.shards import SHARD_RANGES_FILE
from ctrflow.errors import InputError

CLASS_NAMES = ("non-clicks", "clicks")
EXCLUDED = -1
"""The split index of a row that is in no split."""
MAX_UNTIMED_FRACTION = 0.05
"""In a split by time, up to this fraction of rows may lack a time. They are training rows."""


class SplitSummary(BaseConfig):
    counts: dict[str, LabelCounts]
    columns: Columns
    """With the inferred `time_format` or `time_unit`."""
    repeated_rows: int
    untimed_rows: int
    excluded_rows: int = 0

    def describe_adjustments(self) -> str:
        counts = {
            "repeated rows are in the split of their first occurrence": self.repeated_rows,
            "rows without a time are in the training split": self.untimed_rows,
            "rows are excluded because a later split repeats them": self.excluded_rows,
        }
        return "; ".join(f"{count:,} {text}" for text, count in counts.items() if count)


def write_split(
    sample_directory: Path, config: SplitConfig, output_directory: Path
) -> SplitSummary:
    """Write `row`, `split` (0 train, 1 val, 2 test) and any `group`, in the sample's order."""
    sample = read_summary(sample_directory, SampleSummary)
    columns, fixed_splits = sample.columns, sample.fixed_splits
    labels = read_array(sample_directory, LABEL)
    row_indices = read_column(sample_directory, ROW)
    group_column = {}
    if columns.group:
        group_column[GROUP] = encode_groups(read_column(sample_directory, GROUP))
    if columns.time:
        from ctrflow.data.io.timestamp_parser import resolve_time_settings  # Loads pandas.

        times = pa.chunked_array(map(mask_missing_ids, read_column(sample_directory, TIME).chunks))
        columns = resolve_time_settings(columns, times)

    # The rows of data.path come first, and are divided among the splits that have no file.
    names = [name for name in SPLITS if name not in fixed_splits]
    codes = np.array([SPLITS.index(name) for name in names], np.int8)
    ratios = [config.ratios[code] for code in codes]
    end = len(labels) - sum(counts.total for counts in fixed_splits.values())
    untimed_row_count = 0
    if len(names) == 1:
        indices = np.zeros(end, np.int8)
    elif config.by == "label":
        indices = split_by_label(labels[:end], ratios, config.seed, names)
    elif config.by == "group":
        indices = _split_by_group(group_column[GROUP][:end], ratios, config.seed)
    elif columns.time:
        indices = split_by_time(times[:end], row_indices[:end].to_numpy(), columns, ratios)
        untimed_row_count = times[:end].null_count
    else:  # Without a time column, the row order is the time order.
        indices = split_by_rank(np.arange(end), ratios)
    fixed_codes = [
        np.full(n.total, SPLITS.index(name), np.int8) for name, n in fixed_splits.items()
    ]
    splits = np.concatenate([codes[indices], *fixed_codes])

    repeat_indices, first_indices = find_repeats(sample_directory, columns, labels)
    if fixed_splits:
        _exclude_earlier_copies(splits, repeat_indices, first_indices)
    else:
        splits[repeat_indices] = splits[first_indices]

    weights = read_array(sample_directory, WEIGHT) if columns.weight else None
    _validate_classes(splits, labels, weights, config)
    for name in columns.auxiliary_labels:
        _validate_auxiliary_label(splits, sample_directory, name, weights)
    summary = SplitSummary(
        counts={
            name: LabelCounts.from_labels(labels[splits == code])
            for code, name in enumerate(SPLITS)
        },
        columns=columns,
        repeated_rows=0 if fixed_splits else len(repeat_indices),
        excluded_rows=np.count_nonzero(splits == EXCLUDED),
        untimed_rows=untimed_row_count,
    )
    with create_atomic_directory(output_directory) as directory:
        write_part(directory, 0, pa.table({ROW: row_indices, SPLIT: splits} | group_column))
        if (sample_directory / SHARD_RANGES_FILE).exists():
            shutil.copy(sample_directory / SHARD_RANGES_FILE, directory)
        write_manifest(directory, summary, note=summary.describe_adjustments())
    return summary


def _validate_auxiliary_label(
    splits: NDArray[np.int8], sample_directory: Path, name: str, weights: NDArray[np.float32] | None
) -> None:
    labels = read_array(sample_directory, get_label_column(name))
    has_weight = True if weights is None else weights > 0
    for code, split in enumerate(SPLITS):
        if len(np.unique(labels[(splits == code) & has_weight])) < 2:
            raise InputError(
                f"columns.auxiliary_labels: {name} has a single class in the {split} split; "
                "use more rows, or remove it"
            )


def split_by_time(
    times: pa.ChunkedArray,
    row_indices: NDArray[np.int64],
    columns: Columns,
    ratios: Sequence[float],
) -> NDArray[np.int8]:
    """Return each row's split. Error messages identify a row by its value in `row_indices`."""
    from ctrflow.data.io.timestamp_parser import rank_times  # Loads pandas.

    # With too many missing times, all rows are ranked, so that `rank_times` reports the first.
    has_too_many_nulls = times.null_count > MAX_UNTIMED_FRACTION * len(times)
    mask = np.asarray(times.is_valid()) | has_too_many_nulls
    settings = (columns.time_format, columns.time_unit)
    ranks = rank_times(times.filter(mask), row_indices[mask], str(columns.time), *settings)
    splits = np.zeros(len(times), np.int8)
    splits[mask] = split_by_rank(ranks, ratios)
    return splits


def split_by_rank(ranks: NDArray[np.int64], ratios: Sequence[float]) -> NDArray[np.int8]:
    """Assign the lowest `ranks` to training and the highest to test, in sizes closest to `ratios`.

    Rows with equal rank are in the same split. The result has indices into `ratios`.
    """
    cumulative_counts = np.bincount(ranks).cumsum()
    if len(cumulative_counts) < len(ratios):
        raise InputError(
            f"split.by needs {len(ratios)} or more distinct times or groups, "
            f"not {len(cumulative_counts)}"
        )
    splits, first_rank = np.zeros(len(ranks), np.int8), 0
    for index, end in enumerate(len(ranks) * np.cumsum(ratios)[:-1] / sum(ratios)):
        # The slice reserves at least one rank for each later split.
        candidates = cumulative_counts[first_rank : index + 1 - len(ratios)]
        first_rank += int(np.abs(candidates - end).argmin()) + 1
        splits += ranks >= first_rank
    return splits


def split_by_label(
    labels: NDArray[np.int8], ratios: Sequence[float], seed: int, names: Sequence[str] = SPLITS
) -> NDArray[np.int8]:
    """Return a random stratified split. Each class's split sizes are within one row of `ratios`."""
    rng = np.random.default_rng(seed)
    splits = np.empty(len(labels), dtype=np.int8)
    for label, class_name in enumerate(CLASS_NAMES):
        is_in_class = labels == label
        class_size = int(np.count_nonzero(is_in_class))
        sizes = _apportion_rows(class_size, ratios)
        if not sizes.all():
            raise InputError(
                f"too few {class_name} to split: with {class_size:,} rows and "
                f"split.ratios={_format_ratios(ratios)}, the {names[int(sizes.argmin())]} split "
                "has none; use more rows or change split.ratios"
            )
        codes = np.repeat(np.arange(len(ratios), dtype=np.int8), sizes)
        rng.shuffle(codes)
        splits[is_in_class] = codes
    return splits


def _split_by_group(
    group_indices: NDArray[np.int64], ratios: Sequence[float], seed: int
) -> NDArray[np.int8]:
    group_ranks = np.random.default_rng(seed).permutation(group_indices.max() + 1)
    return split_by_rank(group_ranks[group_indices], ratios)


def _exclude_earlier_copies(
    splits: NDArray[np.int8], repeat_indices: NDArray[np.int64], first_indices: NDArray[np.int64]
) -> None:
    """Keep each repeated record only in its last split, so that no row enters a fixed split."""
    last_splits = splits.copy()
    np.maximum.at(last_splits, first_indices, splits[repeat_indices])
    last_splits[repeat_indices] = last_splits[first_indices]
    splits[splits < last_splits] = EXCLUDED


def _apportion_rows(row_count: int, ratios: Sequence[float]) -> NDArray[np.int64]:
    """Divide `row_count` in proportion to `ratios`, by the largest remainder method."""
    exact_sizes = row_count * np.array(ratios) / sum(ratios)
    sizes: NDArray[np.int64] = np.floor(exact_sizes).astype(int)
    by_descending_remainder = np.argsort(sizes - exact_sizes, kind="stable")
    sizes[by_descending_remainder[: row_count - sizes.sum()]] += 1
    return sizes


def _validate_classes(
    splits: NDArray[np.int8],
    labels: NDArray[np.int8],
    weights: NDArray[np.float32] | None,
    config: SplitConfig,
) -> None:
    """Raise InputError unless each class has a positive total weight in each split."""
    bins = 2 * splits + labels
    counts = count_bins(bins if weights is None else bins[weights > 0], 2 * len(SPLITS))
    if 0 in counts:
        split_code, label = divmod(counts.index(0), 2)
        qualifier = "" if weights is None else " with a positive weight"
        raise InputError(
            f"with split.by={config.by} and split.ratios={_format_ratios(config.ratios)}, "
            f"the {SPLITS[split_code]} split has no {CLASS_NAMES[label]}{qualifier}; "
            "use more rows or change these settings"
        )


def _format_ratios(ratios: Sequence[float]) -> str:
    return f"[{', '.join(f'{ratio:g}' for ratio in ratios)}]"
