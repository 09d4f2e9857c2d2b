"""Read public tables as DataFrames: a 0/1 `label`, numbers, and strings for the categories."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ctrflow.config.data import CRITEO

CENSUS_NUMERIC_COLUMNS = (0, 5, 16, 17, 18, 30, 39)
CENSUS_WEIGHT_COLUMN, CENSUS_INCOME_COLUMN = 24, 41


def read_criteo(directory: Path) -> pd.DataFrame:
    dtypes = dict.fromkeys(CRITEO.categorical, str)
    return pd.read_csv(
        directory / "criteo/sample.tsv.gz", sep="\t", names=CRITEO.order, dtype=dtypes
    )


def read_avazu(directory: Path) -> pd.DataFrame:
    rows = pd.read_csv(directory / "avazu/train.csv.gz", dtype=str).drop(columns="id")
    return rows.assign(label=rows.pop("click").astype(int))


def read_frappe(directory: Path) -> pd.DataFrame:
    """The column `split` is BARS's split: 0 for training, 1 for validation and 2 for test."""
    parts = [
        pd.read_csv(directory / f"frappe/{name}.csv.gz", dtype=str).assign(split=index)
        for index, name in enumerate(("train", "valid", "test"))
    ]
    return pd.concat(parts, ignore_index=True).astype({"label": int})


def read_amazon_access(directory: Path) -> pd.DataFrame:
    rows = pd.read_csv(directory / "tables/amazon_access.csv.gz", dtype=str)
    return rows.assign(label=rows.pop("ACTION").astype(int))


def read_bank(directory: Path) -> pd.DataFrame:
    rows = pd.read_csv(directory / "tables/bank.csv.gz")
    return rows.assign(label=(rows.pop(rows.columns[-1]) == "yes").astype(int))


def read_census(directory: Path) -> pd.DataFrame:
    paths = (directory / f"census-income/census-income.{name}.gz" for name in ("data", "test"))
    parts = [pd.read_csv(path, header=None, dtype=str, keep_default_na=False) for path in paths]
    rows = pd.concat(parts, ignore_index=True).drop(columns=CENSUS_WEIGHT_COLUMN)
    labels = rows.pop(CENSUS_INCOME_COLUMN).str.contains("+", regex=False).astype(int)
    rows = rows.astype(dict.fromkeys(CENSUS_NUMERIC_COLUMNS, float))
    return rows.rename(columns="c{}".format).assign(label=labels)


READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    "amazon-access": read_amazon_access,
    "avazu": read_avazu,
    "bank": read_bank,
    "frappe": read_frappe,
    "criteo": read_criteo,
    "census": read_census,
}
