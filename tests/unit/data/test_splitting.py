"""Splits by label, by time and by group."""

import numpy as np
import pandas as pd
import pytest

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io import partitions
from ctrflow.data.schema import SPLITS
from ctrflow.data.splitting import split_by_label, split_by_rank
from ctrflow.errors import InputError
from ctrflow.tasks.classification.preprocessing import EncoderCard, Profile
from tests.support.steps import encode_frame


def split_frame(rows, directory, by, **columns):
    encoded = encode_frame(rows, directory, by, numeric=["x"], **columns)
    return [rows.iloc[partitions.read_array(encoded / split, "row")] for split in SPLITS]


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2025-11-20") + pd.to_timedelta(rng.integers(90, size=600), "D")
    users = rng.integers(80, size=600)
    return pd.DataFrame({"label": rng.integers(2, size=600), "x": 1, "day": days, "user": users})


@pytest.mark.parametrize("seed", range(20))
def test_split_by_rank_preserves_order_and_ties_and_approximates_the_ratios(seed):
    rng = np.random.default_rng(seed)
    ranks = np.unique(rng.integers(rng.integers(20, 500), size=1000), return_inverse=True)[1]
    ratios = rng.uniform(1, 4, 3)
    splits = split_by_rank(ranks, ratios)
    assert ranks[splits == 0].max() < ranks[splits == 1].min()
    assert ranks[splits == 1].max() < ranks[splits == 2].min()
    assert abs(np.bincount(splits) - 1000 * ratios / ratios.sum()).max() <= np.bincount(ranks).max()


def test_without_a_time_column_the_file_order_is_the_time(rows, tmp_path):
    actual = [split.index.tolist() for split in split_frame(rows, tmp_path, "time")]
    assert actual == [list(range(360)), list(range(360, 480)), list(range(480, 600))]


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d",
        "%Y%m%d",
        "%s",
        "%d/%m/%Y",
        "%m/%d/%Y %H:%M",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
    ],
)
def test_split_by_time_is_chronological_in_any_time_format(rows, tmp_path, time_format):
    rows["when"] = [day.to_pydatetime().strftime(time_format) for day in rows["day"]]
    train, val, test = split_frame(rows, tmp_path, "time", time="when")
    assert train["day"].max() < val["day"].min()
    assert val["day"].max() < test["day"].min()
    assert len(train) == pytest.approx(360, abs=10)


def test_ambiguous_dates_require_time_format(rows, tmp_path):
    rows = rows[rows["day"].dt.day <= 12].assign(
        when=lambda rows: rows["day"].dt.strftime("%d/%m/%Y")
    )
    with pytest.raises(InputError, match=r"day or the month first; set columns\.time_format"):
        split_frame(rows, tmp_path / "inferred", "time", time="when")
    train, val, _ = split_frame(rows, tmp_path, "time", time="when", time_format="%d/%m/%Y")
    assert train["day"].max() < val["day"].min()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2026-01-01", "soon", "2026-01-02"], "data row 2: 'soon' is not a time"),
        (["2026-01-01", "2026-01-02", ""], "data row 3: the time is missing"),
        (["7", "7", "8"], "3 or more distinct times or groups, not 2"),
    ],
)
def test_invalid_times_are_rejected(rows, tmp_path, times, message):
    with pytest.raises(InputError, match=message):
        split_frame(rows.assign(when=times * 200), tmp_path, "time", time="when")


def test_split_by_row_order_rejects_a_file_sorted_by_label(rows, tmp_path):
    with pytest.raises(
        InputError,
        match=r"split\.by=time and split\.ratios=\[6, 2, 2\], the val split has no non-clicks",
    ):
        split_frame(rows.sort_values("label"), tmp_path, "time")


def test_each_group_is_in_one_split(rows, tmp_path):
    rows["user"] = rows["user"].astype("Int64").mask(rows.index < 60)
    splits = split_frame(rows, tmp_path, "group", group="user")
    assert sum(split["user"].nunique() for split in splits) == rows["user"].nunique()
    assert all(split["user"].isna().any() for split in splits)
    assert [len(split) for split in splits] == pytest.approx([360, 120, 120], abs=15)


def test_case_variants_of_a_group_share_a_split_and_placeholders_do_not(rows, tmp_path):
    names = [
        f"User{user}" if index % 2 else f"USER{user}" for index, user in enumerate(rows["user"])
    ]
    rows["name"] = pd.Series(names).mask(rows.index < 60, "NULL")
    splits = split_frame(rows, tmp_path, "group", group="name")
    assert all((split["name"] == "NULL").any() for split in splits)
    user_counts = [split.loc[split.index >= 60, "user"].nunique() for split in splits]
    assert sum(user_counts) == rows["user"][60:].nunique()


def test_inferred_time_format_is_stored_and_a_few_untimed_rows_are_training_rows(rows, tmp_path):
    rows["when"] = rows["day"].dt.strftime("%d/%m/%y").mask(rows.index < 3, "#N/A")
    train, _, _ = split_frame(rows, tmp_path, "time", time="when")
    assert train.index[:3].tolist() == [0, 1, 2]
    assert read_summary(tmp_path / "encoder", EncoderCard).columns.time_format == "%d/%m/%y"
    assert "3 rows without a time" in read_summary(tmp_path / "profile", Profile).split_adjustments


@pytest.mark.parametrize("seed", range(25))
def test_splits_are_exact_to_one_row_per_class(seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random(rng.integers(400, 3000)) < rng.uniform(0.1, 0.9)).astype(np.int8)
    ratios = rng.uniform(1, 4, 3) if seed % 2 else np.array([6, 2, 2])
    splits = split_by_label(labels, ratios, seed)
    for label in (0, 1):
        sizes = np.bincount(splits[labels == label])
        assert abs(sizes - (labels == label).sum() * ratios / ratios.sum()).max() < 1
    assert (splits == split_by_label(labels, ratios, seed)).all()
    assert (splits != split_by_label(labels, ratios, seed + 1)).any()


def test_class_that_is_too_small_to_split_is_rejected():
    with pytest.raises(InputError, match=r"too few clicks .* 2 rows and split\.ratios=\[6, 2, 2\]"):
        split_by_label(np.repeat(np.int8([0, 1]), [100, 2]), (6, 2, 2), seed=0)
