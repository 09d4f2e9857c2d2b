"""Assign rows to segments: by the values of a column, by day, and by seen and unseen groups."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ctrflow.artifacts.manifest import read_summary
from ctrflow.config.data import Columns
from ctrflow.data.categories import encode_categories
from ctrflow.data.io.partitions import read_columns
from ctrflow.data.schema import GROUP, ROW, SPLIT, SPLITS, TIME, get_segment_column
from ctrflow.data.splitting import SplitSummary
from ctrflow.data.time_features import parse_timestamps
from ctrflow.errors import InputError

SEGMENTS_FILE = "segments.parquet"
"""In the profile: a column for each breakdown, with the segment of each test row."""
MAX_SEGMENTS = 60
"""For one column. Smaller segments are merged."""
DATE_PATTERNS = {"day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}
"""Dates are broken down by the first unit that gives at most MAX_SEGMENTS segments."""


def parse_days(times: pa.ChunkedArray, columns: Columns) -> pa.Array | None:
    """Return the UTC date of each time, or None if the times are not dates."""
    timestamps = parse_timestamps(times, np.arange(len(times)), columns)
    return None if timestamps is None else timestamps.cast(pa.date32())


def describe_dates(days: pa.Array) -> str:
    """Return the range of `days`, such as "2026-01-01 to 2026-01-07", or ""."""
    bounds = dict.fromkeys(day for day in pc.min_max(days).as_py().values() if day)
    return " to ".join(map(str, bounds))


def collect_segments(
    rows: pa.Table, columns: Columns, days: pa.Array | None, is_seen: NDArray[np.bool_] | None
) -> dict[str, pa.Array]:
    """Return each row's segment, by the title of the breakdown.

    `rows` has stored columns. `is_seen` tells whether a row's group occurs in the training rows.
    """
    segments = {
        name: encode_categories(rows[get_segment_column(name)]).dictionary_decode()
        for name in columns.segments
        if get_segment_column(name) in rows.column_names
    }
    if days is not None:
        for unit, pattern in DATE_PATTERNS.items():
            if len((periods := pc.strftime(days, pattern)).unique()) <= MAX_SEGMENTS:
                segments[f"{unit} of {columns.time}"] = periods
                break
    if is_seen is not None:
        segments[f"{columns.group} in training"] = pc.if_else(is_seen, "seen", "unseen")
    return segments


def write_test_segments(
    sample_directory: Path, split_directory: Path, output_directory: Path
) -> dict[str, str]:
    """Write SEGMENTS_FILE if there is any breakdown, and return each split's range of dates."""
    columns = read_summary(split_directory, SplitSummary).columns
    if not (columns.segments or columns.time or columns.group):
        return {}
    assignments = read_columns(split_directory, [SPLIT, GROUP])
    masks = {name: assignments[SPLIT].to_numpy() == code for code, name in enumerate(SPLITS)}
    rows = read_columns(sample_directory, [ROW, TIME, *map(get_segment_column, columns.segments)])
    dates, test_days, is_seen = {}, None, None
    # An invalid time is an error only in a split by time, where the split step has reported it.
    with suppress(InputError):
        if columns.time and (days := parse_days(rows[TIME], columns)) is not None:
            dates = {name: describe_dates(days.filter(mask)) for name, mask in masks.items()}
            test_days = days.filter(masks["test"])
    if columns.group:
        groups = assignments[GROUP].to_numpy()
        is_seen = np.isin(groups[masks["test"]], groups[masks["train"]])
    if segments := collect_segments(rows.filter(masks["test"]), columns, test_days, is_seen):
        pq.write_table(pa.table(segments), output_directory / SEGMENTS_FILE)
    return dates
