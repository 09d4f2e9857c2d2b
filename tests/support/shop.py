"""A small generated table of orders, with every feature type."""

import json

import numpy as np
import pandas as pd

from ctrflow.config.data import Columns
from tests.support.tables import read_labelled_rows

LONG_IDS = ["00123456", "1e500000", "12345678901234567890", "12345678901234567891"]
COLUMNS = {
    "label": "clicked",
    "numeric": ["unit price", "<script>"],
    "categorical": ["customer", "country", "sku", "member"],
    "multi_valued": ["tags"],
    "ids": ["order"],
}


def generate_orders(row_count=1500):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "order": [f"o{number}" for number in range(row_count)],
            "unit price": rng.lognormal(4, 2, row_count).round(2),
            "<script>": pd.Series(rng.integers(-5, 9, row_count)).mask(rng.random(row_count) < 0.2),
            "customer": pd.Series(rng.integers(17850, 17890, row_count), dtype="Int64"),
            "country": rng.choice(["NA", "DE", "한국", "None"], row_count),
            "sku": rng.choice(LONG_IDS, row_count),
            "member": rng.random(row_count) < 0.5,
            "tags": [
                "|".join(rng.choice(list("pqrs"), rng.integers(4), False)) for _ in range(row_count)
            ],
        }
    )
    frame["customer"] = frame["customer"].mask(rng.random(row_count) < 0.1)
    effects = [
        np.log(frame["unit price"] + 1) / 2,
        frame["customer"].fillna(0).astype(int) % 2,
        frame["country"] == "NA",
        frame["sku"] == LONG_IDS[2],
        frame["member"],
        frame["tags"].str.contains("p"),
    ]
    probabilities = 1 / (1 + np.exp(5 - np.sum(effects, axis=0, dtype=float)))
    return frame.assign(clicked=(rng.random(row_count) < probabilities).astype(int))


def to_records(frame):
    return json.loads(frame.to_json(orient="records"))


def read_orders(path, encoding="utf-8", **column_overrides):
    return read_labelled_rows(path, Columns(**COLUMNS | column_overrides), encoding)
