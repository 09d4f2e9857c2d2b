"""Convert a time column to timestamps, and to hour-of-day and day-of-week features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.config.data import Columns
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.schema import get_feature_column
from ctrflow.errors import InputError

MIN_UNIX_SECONDS, MAX_UNIX_SECONDS = 1e8, 1e10
"""1973 to 2286. A numeric time outside this range is a counter, not a date."""
EXTRACTORS = {"hour": pc.hour, "weekday": pc.day_of_week}
"""Monday is 0."""


def parse_timestamps(
    times: pa.ChunkedArray, row_indices: NDArray[np.int64], columns: Columns
) -> pa.Array | None:
    """Return UTC timestamps, or None if the times are a counter. A missing time is null.

    Text that does not fit `columns.time_format` may have any unambiguous format.
    """
    from ctrflow.data.io.timestamp_parser import read_seconds  # Loads pandas.

    texts = mask_missing_ids(times.combine_chunks())
    is_valid, seconds = np.asarray(texts.is_valid()), np.zeros(len(texts))
    if is_valid.any():
        arguments = (
            pa.chunked_array([texts.drop_null()]),
            row_indices[is_valid],
            str(columns.time),
        )
        try:
            seconds[is_valid] = read_seconds(*arguments, columns.time_format, columns.time_unit)
        except InputError as error:
            try:
                seconds[is_valid] = read_seconds(*arguments, None)
            except InputError:
                raise error from None
        if not MIN_UNIX_SECONDS < seconds.max() < MAX_UNIX_SECONDS:
            return None
    return pa.array(np.floor(seconds).astype(np.int64), pa.timestamp("s"), mask=~is_valid)


def read_time_features(batch: RawBatch, columns: Columns) -> dict[str, pa.Array]:
    """Return `columns.time_features` as categories, by stored name."""
    times = pa.chunked_array(batch.read_categories([str(columns.time)]))
    timestamps = parse_timestamps(times, np.asarray(batch.row_numbers) - 1, columns)
    if timestamps is None:
        raise InputError(
            f"{batch.source}, column {columns.time}: columns.time_features needs dates or Unix "
            f"times, not values such as {times.drop_null()[0].as_py()[:40]!r}"
        )
    return {
        get_feature_column(name): EXTRACTORS[part](timestamps).cast(pa.string())
        for name, part in columns.derived.items()
    }
