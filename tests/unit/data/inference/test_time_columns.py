import pandas as pd
import pytest

from ctrflow.data.inference import preview
from ctrflow.data.splitting import write_split

ROW_COUNT = 600
TIMES = pd.Series(pd.date_range("2026-01-01", periods=ROW_COUNT, freq="3h"))


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("when", TIMES.dt.strftime("%-m/%-d/%y")),
        ("when", TIMES.dt.strftime("%-d/%-m/%Y %-I:%M %p")),
        ("when", TIMES.dt.strftime("%Y%m%d%H%M%S")),
        ("when", TIMES.dt.strftime("%Y-%m-%d").mask(TIMES.index == 5, "#N/A")),
        ("when", pd.date_range("2026-01-01", periods=ROW_COUNT, freq="2min").strftime("%I:%M %p")),
        ("hour", TIMES.dt.strftime("%y%m%d%H")),
        ("timestamp_ms", TIMES.dt.as_unit("ms").astype("int64")),
    ],
)
def test_time_column_selects_a_split_by_time(rows, infer_recipe, rng, tmp_path, name, times):
    other_dates = {key: rng.permutation(TIMES) for key in ("birth_date", "campaign_start")}
    recipe, _, _ = infer_recipe(rows.assign(**other_dates, **{name: times}))
    assert (recipe.split.by, recipe.columns.time) == ("time", name)
    summary = write_split(tmp_path / "sample", recipe.split, tmp_path / "split")
    assert summary.counts["test"].clicks == rows["clicked"][480:].sum()


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (TIMES[0], "has fewer than 3 distinct times"),
        (TIMES.mask(TIMES.index % 2 == 0), "is missing in 50.0% of rows"),
    ],
)
def test_unusable_time_column_is_reported(rows, infer_recipe, times, cause):
    recipe, message, _ = infer_recipe(rows.assign(date=times))
    assert recipe.split.by == "label"
    assert f"The split is random, because column date {cause}" in message


def test_versions_and_durations_are_not_times(rows, infer_recipe, rng):
    versions = rng.choice(["1.2.13", "10.1.12", "2.3.11"], ROW_COUNT)
    durations = rng.integers(200_000, 900_000, ROW_COUNT)
    columns = infer_recipe(rows.assign(version=versions, load_time=durations))[0].columns
    assert (columns.time, columns.ignored) == (None, ())


def test_distinct_times_are_counted_beyond_the_preview(rows, infer_recipe, monkeypatch):
    monkeypatch.setattr(preview, "MAX_PREVIEW_CELLS", 100)
    monkeypatch.setattr("ctrflow.data.io.csv_reader.BLOCK_BYTES", 2000)
    recipe, _, _ = infer_recipe(rows.assign(date=[f"2026-01-0{1 + i // 200}" for i in rows.index]))
    assert recipe.split.by == "time"


def test_entity_dates_and_creator_ids_are_not_the_event_time(rows, infer_recipe, rng):
    dates, ids = rng.permutation(TIMES), rng.integers(10**9, 2 * 10**9, 20)
    rows = rows.assign(account_created=dates, created_by=rng.choice(ids, ROW_COUNT))
    recipe, _, _ = infer_recipe(rows)
    assert (recipe.columns.time, recipe.split.by) == (None, "label")


@pytest.mark.parametrize(
    "time_format",
    ["%d-%b-%y %I.%M.%S.%f %p", "%d%b%Y:%H:%M:%S", "%Y%m%d %H:%M:%S", "%Y-%m-%d-%H"],
)
def test_database_timestamps_are_split_by_time(rows, infer_recipe, tmp_path, time_format):
    recipe, _, _ = infer_recipe(rows.assign(when=TIMES.dt.strftime(time_format).str.upper()))
    summary = write_split(tmp_path / "sample", recipe.split, tmp_path / "split")
    assert (recipe.split.by, summary.columns.time_format) == ("time", time_format)
