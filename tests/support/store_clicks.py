"""A small click log with a joined side table, and a copy of it in other formats."""

import unicodedata

import numpy as np
import pandas as pd

from ctrflow.config.data import Columns, DataConfig
from ctrflow.data.sampling import fingerprint_click_log
from ctrflow.tasks.classification.config import PreprocessConfig
from tests.support.shards import run_sharded_steps

COLUMNS = Columns(
    numeric=["price", "area"],
    categorical=["city", "zip", "member", "token", "region"],
    multi_valued=["tags"],
    joins=[{"file": "stores.csv", "key": ["chain", "store"], "columns": ["region", "area"]}],
)


STORES = "chain,store,region,area\nAcme,007,north,?\nAcme,008,south,5\n"


def generate_rows(row_count=800):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "price": rng.lognormal(6, 1, row_count).round(2),
            "city": rng.choice(["Zürich", "São Paulo", "Oslo"], row_count),
            "zip": rng.choice(["00501", "02134", "10001"], row_count),
            "member": rng.choice(["true", "false"], row_count),
            "token": rng.choice(["aB3x", "Ab3X"], row_count),
            "tags": [
                "|".join(rng.choice(["Eco", "Sale", "New"], 2, False)) for _ in range(row_count)
            ],
            "chain": "Acme",
            "store": rng.choice(["007", "008"], row_count),
        }
    )
    effects = [rows[name] == rows[name][0] for name in ("city", "zip", "member", "token", "store")]
    logits = np.sum([*effects, rows["tags"].str.contains("Eco")], axis=0) - 3
    return rows.assign(label=(rng.random(row_count) < 1 / (1 + np.exp(-logits))).astype(int))


def reformat_rows(rows):
    """Return the same values with other currency, case, Unicode and integer formats."""
    return rows.assign(
        price=rows["price"].map("${:,.2f}".format),
        city=[f"\u00a0{unicodedata.normalize('NFD', city.upper())} " for city in rows["city"]],
        zip=rows["zip"].astype(int),
        member=rows["member"].map({"true": 1, "false": 0}),
        tags=rows["tags"].str.lower(),
        chain="ACME",
        store=rows["store"].astype(int),
    )


def encode_files(directory, tables, shard_count=1, **settings):
    (data := directory / "data").mkdir(parents=True)
    (data / "stores.csv").write_text(STORES)
    for index, table in enumerate(tables):
        table.to_csv(data / f"day_{index}.csv", index=False)
    source = fingerprint_click_log(DataConfig(path=str(data)), COLUMNS, shard_count)
    return run_sharded_steps(source, directory, preprocess=PreprocessConfig(**settings))


ROWS = generate_rows()
