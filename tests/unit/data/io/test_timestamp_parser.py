"""Inference of date formats and time units."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ctrflow.config.data import Columns
from ctrflow.data.io.timestamp_parser import (
    AmbiguousDateError,
    infer_time_settings,
    rank_times,
    read_seconds,
    resolve_time_settings,
)
from ctrflow.errors import InputError

HOURS = np.random.default_rng(0).integers(24 * 150, size=60)
TIMES = pd.Timestamp("2026-01-01") + pd.to_timedelta(HOURS, "h")


def convert_texts(convert, texts, *settings, **options):
    times = pa.chunked_array([texts], pa.string())
    return convert(times, np.arange(len(texts)), "when", *settings or [None], **options).tolist()


def get_seconds(times):
    return (pd.DatetimeIndex(times) - pd.Timestamp(0)).total_seconds().tolist()


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
        "%Y%m%d%H",
        "%y%m%d%H",
        "%Y%m%d",
        "%d%m%Y",
        "%Y%m%dT%H%M%S",
        "%-m/%-d/%y",
        "%-d/%-m/%y %H:%M",
        "%y/%m/%d",
        "%-m/%-d/%Y %-I:%M %p",
        "%m/%d/%Y, %I:%M:%S\u202f%p",
        "%Y-%m-%d %I:%M %p",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y.%m.%d. %H:%M",
        "%d-%b-%y",
        "%B %-d, %Y at %-I:%M%p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%Y年%-m月%-d日",
    ],
)
def test_inferred_format_parses_the_column_and_each_single_value(time_format):
    texts = [time.to_pydatetime().strftime(time_format) for time in TIMES]
    has_hour = "H" in time_format or "I" in time_format
    expected = get_seconds(TIMES if has_hour else TIMES.normalize())
    settings = infer_time_settings(pa.chunked_array([texts]))
    assert settings.time_format
    assert convert_texts(read_seconds, texts, *settings) == expected
    ambiguous_index = int(np.flatnonzero(TIMES.day <= 12)[0])
    assert convert_texts(read_seconds, [texts[ambiguous_index]], *settings) == [
        expected[ambiguous_index]
    ]


@pytest.mark.parametrize(("power", "unit"), list(enumerate(["s", "ms", "us", "ns"])))
def test_unix_time_unit_is_inferred(power, unit):
    texts = [str(int(seconds) * 1000**power) for seconds in get_seconds(TIMES)]
    columns = resolve_time_settings(Columns(), pa.chunked_array([texts]))
    assert (columns.time_format, columns.time_unit) == (None, unit)
    assert convert_texts(read_seconds, texts) == pytest.approx(get_seconds(TIMES), abs=1e-3)


def test_explicit_settings_override_inference():
    texts = ["20240314120000"]
    columns = resolve_time_settings(Columns(time_unit="ms"), pa.chunked_array([texts]))
    assert (columns.time_format, columns.time_unit) == (None, "ms")
    assert convert_texts(read_seconds, texts, None, "ms") == [20240314120.0]


def test_clock_and_iso_variants_keep_the_day_month_order():
    texts = ["13/1/2026", "2/1/2026 1:00 PM", "3/1/26 13:00:05", "2026-01-04 00:00:00.000000"]
    expected = ["2026-01-13", "2026-01-02 13:00", "2026-01-03 13:00:05", "2026-01-04"]
    assert convert_texts(read_seconds, texts) == get_seconds(expected)
    with pytest.raises(InputError, match="data row 3: '1/14/2026' is not a time"):
        convert_texts(read_seconds, ["13/1/2026", "15/1/2026", "1/14/2026"])


def test_ambiguous_dates_are_accepted_only_if_both_formats_agree():
    texts = ["1/3/26", "1/2/26"]
    assert not any(infer_time_settings(pa.chunked_array([texts])))
    assert convert_texts(rank_times, texts) == [1, 0]
    with pytest.raises(AmbiguousDateError, match="to '%m/%d/%y' or '%d/%m/%y'"):
        convert_texts(read_seconds, texts)


def test_non_strict_ranking_accepts_another_unambiguous_format():
    texts = ["1767225601", "1767225600"]
    assert convert_texts(rank_times, texts, "%d/%m/%Y", strict=False) == [1, 0]
    with pytest.raises(InputError, match="is not a time in the format '%d/%m/%Y'"):
        convert_texts(rank_times, texts, "%d/%m/%Y")


def test_mixed_units_are_rejected():
    with pytest.raises(InputError, match="mix units"):
        convert_texts(rank_times, ["1767225601", "1767225600000"])
