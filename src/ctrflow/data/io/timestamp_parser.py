"""Infer the format or unit of a time column, and convert the column to ranks or seconds."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from ctrflow.config.data import TimeUnit
from ctrflow.data.io.date_formats import list_date_formats, list_digit_formats, parse_dates
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.errors import InputError

UNITS: tuple[TimeUnit, ...] = ("s", "ms", "us", "ns")
UNIT_LIMITS = (1e11, 1e14, 1e17)
"""A number above each limit is in the next unit: 1e11 seconds is past the year 5000."""
RECENT_SECONDS = (1e9, 4e9)
"""2001 to 2096."""
PROBE_SIZE = 1000
"""The number of values that are tried before the entire column is parsed."""
SHORT_YEAR = re.compile(r"%y\W|\W%y")
"""A two-digit year between separators. Its position depends on the span of the entire column."""


class TimeSettings(NamedTuple):
    time_format: str | None = None
    time_unit: TimeUnit | None = None


class AmbiguousDateError(InputError):
    """The result depends on whether the day or the month comes first."""


def resolve_time_settings[Columns: BaseModel](columns: Columns, times: pa.ChunkedArray) -> Columns:
    """Return `columns` with `time_format` or `time_unit` inferred, unless one is already set.

    Both stay unset if `times` is invalid or ambiguous. Converting it then reports the cause.
    """
    if any(getattr(columns, key) for key in TimeSettings._fields):
        return columns
    return columns.model_copy(update=infer_time_settings(times)._asdict())


def resolve_streamed_time_settings[Columns: BaseModel](
    columns: Columns, blocks: Iterable[pa.Array]
) -> Columns:
    """Like `resolve_time_settings`, but read only as many `blocks` as the decision needs."""
    if any(getattr(columns, key) for key in TimeSettings._fields):
        return columns
    chunks = []
    for count, block in enumerate(blocks, start=1):
        chunks.append(mask_missing_ids(block.unique()))
        if count.bit_count() == 1:  # At powers of two, so that the total work is linear.
            settings = infer_time_settings(pa.chunked_array(chunks))
            if any(settings) and not SHORT_YEAR.search(settings.time_format or ""):
                return columns.model_copy(update=settings._asdict())
    return resolve_time_settings(columns, pa.chunked_array(chunks, pa.string()))


def infer_time_settings(times: pa.ChunkedArray) -> TimeSettings:
    """Return the only settings that fit `times`, or empty settings if none or several do."""
    texts = times.drop_null().unique().to_pandas()
    if texts.empty:
        return TimeSettings()
    candidates = _list_candidates(texts)
    if len(candidates) > 1:
        candidates = [
            candidate for candidate in candidates if _parse_times(texts, candidate).notna().all()
        ]
    return candidates[0] if len(candidates) == 1 else TimeSettings()


def rank_times(
    times: pa.ChunkedArray,
    row_indices: NDArray[np.int64],
    column: str,
    time_format: str | None,
    time_unit: TimeUnit | None = None,
    strict: bool = True,
) -> NDArray[np.int64]:
    """Return each row's dense rank, from 0 for the earliest time.

    With `strict=False`, the settings are inferred again if they do not fit `times`.
    """

    def compute_ranks(values: pd.Series, _: TimeSettings) -> pd.Series:
        return values.rank(method="dense").astype(np.int64) - 1

    settings = TimeSettings(time_format, time_unit)
    try:
        return _convert_times(times, row_indices, column, settings, compute_ranks)
    except InputError:
        if not strict and any(settings):
            with suppress(InputError):
                return _convert_times(times, row_indices, column, TimeSettings(), compute_ranks)
        raise


def read_seconds(
    times: pa.ChunkedArray,
    row_indices: NDArray[np.int64],
    column: str,
    time_format: str | None,
    time_unit: TimeUnit | None = None,
) -> NDArray[np.float64]:
    """Return each row's Unix time in seconds."""

    def compute_seconds(values: pd.Series, settings: TimeSettings) -> pd.Series:
        if values.dtype.kind == "M":
            return (values - pd.Timestamp(0, tz="UTC").as_unit("us")).dt.total_seconds()
        return values / 1000.0 ** UNITS.index(settings.time_unit or "s")

    settings = TimeSettings(time_format, time_unit)
    return _convert_times(times, row_indices, column, settings, compute_seconds)


def _convert_times[Scalar: np.generic](
    times: pa.ChunkedArray,
    row_indices: NDArray[np.int64],
    column: str,
    settings: TimeSettings,
    convert: Callable[[pd.Series, TimeSettings], pd.Series],
) -> NDArray[Scalar]:
    """Apply `convert` to the parsed distinct values. All settings that fit must agree on it."""

    def build_error(is_invalid: pa.ChunkedArray, problem: str) -> InputError:
        row_index = row_indices[pc.index(is_invalid, True).as_py()]
        return InputError(f"column {column}, data row {row_index + 1}: {problem}")

    if times.null_count:
        raise build_error(times.is_null(), "the time is missing")
    encoded = times.dictionary_encode().combine_chunks()
    texts = encoded.dictionary.to_pandas()
    candidates = [settings] if any(settings) else _list_candidates(texts)
    if not candidates or (settings.time_unit and _has_mixed_units(_parse_numbers(texts))):
        raise InputError(
            f"column {column}: the values mix units of Unix time, such as seconds and "
            "milliseconds; convert them to one unit"
        )
    parsed = {candidate: _parse_times(texts, candidate) for candidate in candidates}
    results = [
        convert(values, candidate) for candidate, values in parsed.items() if values.notna().all()
    ]
    if not results:
        closest = min(parsed, key=lambda candidate: parsed[candidate].isna().sum())
        text = texts[parsed[closest].isna()].iloc[0]
        expected = f"the format {closest.time_format!r}" if closest.time_format else "digits"
        problem = f"{text[:40]!r} is not a time in {expected}; check columns.time_format"
        raise build_error(pc.equal(times, text), problem)
    if not all(result.equals(results[0]) for result in results):
        formats = " or ".join(repr(candidate.time_format) for candidate in candidates)
        raise AmbiguousDateError(
            f"column {column}: dates such as {texts[0]!r} may have the day or the month "
            f"first; set columns.time_format to {formats}"
        )
    converted: NDArray[Scalar] = results[0].to_numpy()[encoded.indices.to_numpy()]
    return converted


def _list_candidates(texts: pd.Series) -> list[TimeSettings]:
    """List the settings that may fit the distinct `texts`. Numbers in mixed units have none."""
    probe = texts[:: len(texts) // PROBE_SIZE + 1]
    if _parse_numbers(texts[:1]).isna().all():
        return [TimeSettings(time_format) for time_format in list_date_formats(probe)]
    if formats := list_digit_formats(probe):
        return [TimeSettings(time_format) for time_format in formats]
    numbers = _parse_numbers(texts)
    if _has_mixed_units(numbers):
        return []
    return [TimeSettings(time_unit=UNITS[sum(numbers.max() > limit for limit in UNIT_LIMITS)])]


def _has_mixed_units(numbers: pd.Series) -> bool:
    low, high = RECENT_SECONDS
    scales = [1000.0**power for power in range(len(UNITS))]
    in_unit = [numbers.between(low * scale, high * scale) for scale in scales]
    return bool(sum(mask.any() for mask in in_unit) > 1 and np.any(in_unit, axis=0).all())


def _parse_times(texts: pd.Series, settings: TimeSettings) -> pd.Series:
    """Return timestamps or numbers, which are null where a text does not fit `settings`."""
    if settings.time_format:
        return parse_dates(texts, settings.time_format)
    return _parse_numbers(texts)


def _parse_numbers(texts: pd.Series) -> pd.Series:
    with suppress(pa.ArrowInvalid):  # The fast path, for integers.
        return pa.array(texts).cast(pa.int64()).to_pandas()
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    return numbers.replace([np.inf, -np.inf], np.nan)
