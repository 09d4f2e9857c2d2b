"""Recognize time columns, and decide whether the rows can be split by one."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.config.data import Columns, SplitConfig
from ctrflow.data.inference.column_names import (
    EVENT_WORDS,
    ID_WORDS,
    TIME_WORDS,
    is_attribute_date,
    split_column_name,
)
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.timestamp_parser import AmbiguousDateError, infer_time_settings, rank_times
from ctrflow.data.schema import SPLITS
from ctrflow.data.splitting import MAX_UNTIMED_FRACTION, split_by_time
from ctrflow.data.time_features import EXTRACTORS, parse_timestamps
from ctrflow.errors import InputError
from ctrflow.metrics.classification import Labels

DATE = (
    r"\d+[-/. ,]+\w+[-/. ,]+\d+|\pL{3} \d+,? \d+|\d+年|^\d{4}-\d\d$|^\d{8}[T ]\d|^\d\d\pL{3}\d{4}"
)
CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d)?(\s?[AP]M)?$"
VERSION = r"^\d\d?\.\d\d?\.\d\d?$"
MIN_UNIX_SECONDS = 5e8
MIN_DATE_FRACTION = 0.95
SPREADSHEET_DAYS = (36_526, 73_050)
"""The serial numbers of 2000-01-01 and 2099-12-31."""
MIN_DAY_COUNTS = {"hour": 2, "weekday": 14}
"""A time feature is drafted if the rows span this many days."""


class TimeSplit(NamedTuple):
    column: str | None
    is_usable: bool
    warning: str | None = None


def is_time_column(name: str, text: pa.Array, numbers: pa.Array | None) -> bool:
    """Whether the column holds dates, or has a time's name and numbers such as Unix times."""
    times = pa.chunked_array([mask_missing_ids(text).drop_null()])
    words = set(split_column_name(name))
    has_time_name = bool(words & (TIME_WORDS | {"created", "datum"}))
    if numbers is None:
        return bool(len(times)) and _are_textual_times(times, has_time_name)
    minimum, maximum = pc.min_max(numbers).as_py().values()
    if minimum < 1e5:
        return "date" in words and SPREADSHEET_DAYS[0] <= minimum <= maximum <= SPREADSHEET_DAYS[1]
    if infer_time_settings(times).time_format:
        return bool(has_time_name or minimum >= 1e11)  # So many digits do not form dates by chance.
    if words & {"by", *ID_WORDS}:  # created_by is a user's id.
        return False
    # Under a name such as load_time, a number below any recent Unix time is a duration.
    return has_time_name and (minimum >= MIN_UNIX_SECONDS or words <= TIME_WORDS)


def choose_time_split(
    batch: RawBatch,
    names: Sequence[str],
    labels: Labels,
    read_full_column: Callable[[str], Iterable[pa.Array]] | None,
) -> TimeSplit:
    """Choose the event time among the columns `names`.

    `read_full_column` streams a whole column, and is None if `batch` has all rows.
    """
    splits = [
        _check_time_split(name, times, labels, read_full_column)
        for name, times in rank_time_columns(batch, names).items()
    ]
    return max(splits, key=lambda split: split.is_usable, default=TimeSplit(None, False))


def rank_time_columns(batch: RawBatch, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    """Return those of the columns `names` that may be the event time, the most probable first."""
    columns = {
        name: pa.chunked_array([mask_missing_ids(batch.read_categories([name])[0])])
        for name in names
        if not is_attribute_date(name)
    }

    def get_priority(name: str) -> tuple[bool, bool, int]:
        words = set(split_column_name(name))
        is_event_name = bool(words & EVENT_WORDS) or words <= TIME_WORDS
        return is_event_name, _is_sorted(columns[name]), len(columns[name].unique())

    return {name: columns[name] for name in sorted(columns, key=get_priority, reverse=True)}


def _check_time_split(
    name: str,
    times: pa.ChunkedArray,
    labels: Labels,
    read_full_column: Callable[[str], Iterable[pa.Array]] | None,
) -> TimeSplit:
    def reject_column(cause: str) -> TimeSplit:
        return TimeSplit(name, False, f"The split is random, because column {name} {cause}.")

    if times.null_count > MAX_UNTIMED_FRACTION * len(times):
        return reject_column(f"is missing in {times.null_count / len(times):.1%} of rows")
    distinct_times: set[str] = set()
    for chunk in read_full_column(name) if read_full_column else times.chunks:
        distinct_times.update(
            mask_missing_ids(chunk).drop_null().unique()[: len(SPLITS)].to_pylist()
        )
        if len(distinct_times) >= len(SPLITS):
            break
    else:
        return reject_column(f"has fewer than {len(SPLITS)} distinct times")
    if read_full_column:  # The preview does not show the classes of later splits.
        return TimeSplit(name, True)
    try:
        rows, ratios = np.arange(len(times)), SplitConfig().ratios
        splits = split_by_time(times, rows, Columns(time=name), ratios)
    except InputError as error:
        return TimeSplit(name, True, f"Fix before running: {error}.")
    if not np.bincount(2 * splits + labels, minlength=2 * len(SPLITS)).all():
        return reject_column("would leave a split with a single class")
    return TimeSplit(name, True)


def _are_textual_times(times: pa.ChunkedArray, has_time_name: bool) -> bool:
    def count_matches(pattern: str) -> int:
        return int(pc.match_substring_regex(times.chunk(0), pattern).true_count)

    if count_matches(CLOCK) == len(times):
        return _is_sorted(times, tolerance=0)  # Otherwise they may be from several days.
    if count_matches(DATE) < MIN_DATE_FRACTION * len(times):
        return False
    if not has_time_name and count_matches(VERSION) == len(times):
        return False
    # A few invalid dates are tolerated here. The run then reports the first of them.
    stride = max(len(times) // 20, 1)
    return any(_are_valid_times(times[start::stride]) for start in range(min(len(times), 3)))


def _are_valid_times(times: pa.ChunkedArray) -> bool:
    try:
        rank_times(times, np.arange(len(times)), "", None)
    except AmbiguousDateError:
        return True
    except InputError:
        return False
    return True


def _is_sorted(times: pa.ChunkedArray, tolerance: float = 0.1) -> bool:
    """Whether all but a `tolerance` fraction of the changes in `times` go in one direction."""
    try:
        differences = np.diff(rank_times(times.drop_null(), np.arange(len(times)), "", None))
    except InputError:
        return False
    minority_count = min((differences < 0).sum(), (differences > 0).sum())
    return bool(minority_count <= tolerance * np.count_nonzero(differences))


def choose_time_features(batch: RawBatch, name: str) -> list[str]:
    """Return the parts of the time that vary, and whose cycle repeats within `batch`."""
    times = pa.chunked_array(batch.read_categories([name]))
    try:
        timestamps = parse_timestamps(
            times, np.arange(len(times)), Columns.model_construct(time=name)
        )
    except InputError:
        return []
    if timestamps is None or timestamps.null_count == len(timestamps):
        return []
    day_count = np.ptp(timestamps.drop_null().to_numpy()) / np.timedelta64(1, "D")
    return [
        part
        for part, min_day_count in MIN_DAY_COUNTS.items()
        if day_count >= min_day_count and len(EXTRACTORS[part](timestamps).drop_null().unique()) > 2
    ]
