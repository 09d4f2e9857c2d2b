"""Copies of a record stay in one split, and separate events with equal features do not move."""

import numpy as np
import pandas as pd
import pytest

from ctrflow.config.data import Columns, SplitConfig
from ctrflow.data.io import partitions
from ctrflow.data.splitting import split_by_label, write_split
from tests.support import steps

FEW_VALUES = {"categorical": ["country", "device"]}
MANY_VALUES = FEW_VALUES | {"numeric": ["price", "age"], "multi_valued": ["tags"]}


def generate_rows(seed, row_count=1000):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"r{index}" for index in range(row_count)],
            "label": rng.integers(2, size=row_count),
            "country": rng.choice(["US", "DE", "JP", "IS"], row_count, p=[0.7, 0.2, 0.098, 0.002]),
            "device": rng.choice(["app", "web", None], row_count),
            "price": rng.lognormal(3, 1, row_count).round(2),
            "age": rng.integers(18, 80, row_count),
            "tags": rng.choice(["a|b", "b", ""], row_count),
        }
    )


def split_rows(rows, directory, by="label", **columns):
    rows.to_csv(directory / "rows.csv", index=False)
    steps.run_sample_step(directory / "rows.csv", directory / "sample", Columns(**columns))
    summary = write_split(directory / "sample", SplitConfig(by=by), directory / "split")
    return partitions.read_array(directory / "split", "split"), summary


@pytest.mark.parametrize("by", ["label", "time"])
@pytest.mark.parametrize(
    ("columns", "copy_count"),
    [(FEW_VALUES | {"ids": ["id"]}, 3), (FEW_VALUES | {"ids": ["id"]}, 700), (MANY_VALUES, 700)],
)
def test_copies_share_a_split(tmp_path, monkeypatch, by, columns, copy_count):
    monkeypatch.setattr(partitions, "PART_ROWS", 300)
    rows = generate_rows(copy_count)
    copies = rows.sample(copy_count, replace=True, random_state=0)
    copies["country"] = copies["country"].str.lower()
    rows = pd.concat([rows, copies]).sample(frac=1, random_state=0)
    splits, summary = split_rows(rows, tmp_path, by, **columns)
    assert rows.assign(split=splits).groupby("id")["split"].nunique().max() == 1
    assert summary.repeated_rows == copy_count


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ids", [[], ["id"], ["absent"]])
@pytest.mark.parametrize("columns", [FEW_VALUES, MANY_VALUES])
def test_rows_without_copies_keep_their_seeded_split(tmp_path, columns, ids, seed):
    rows = generate_rows(seed)
    if seed == 1:
        rows["label"] = (rows["country"] == "US").astype(int)
    splits, _ = split_rows(rows, tmp_path, ids=ids, **columns)
    assert splits.tolist() == split_by_label(rows["label"].to_numpy(), (6, 2, 2), 42).tolist()


def test_equal_ids_with_other_content_and_missing_ids_are_not_copies(tmp_path):
    rows = generate_rows(0).assign(id=["r0", "r0", *["NULL"] * 998])
    rows.loc[:1, "device"] = ["app", "web"]
    assert split_rows(rows, tmp_path, ids=["id"], **FEW_VALUES)[1].repeated_rows == 0


def test_recurring_impressions_with_independent_labels_are_not_copies(tmp_path):
    rows = pd.concat([generate_rows(0), generate_rows(0).assign(label=generate_rows(1)["label"])])
    assert split_rows(rows, tmp_path, **MANY_VALUES)[1].repeated_rows == 0
