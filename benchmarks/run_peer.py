"""Preprocess a raw file and train a peer, as in DeepCTR-Torch's and torch-rechub's examples.

Usage: python -m benchmarks.run_peer CRITEO_FILE DIRECTORY LIBRARY SETTINGS_AS_JSON
DIRECTORY holds split.npy.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import LabelEncoder

from benchmarks.criteo_like import FREQUENT_VALUE_COUNTS, NUMERIC_FIELDS


def encode(path: str, training: np.ndarray, min_count: int) -> pd.DataFrame:
    numeric = [f"I{number}" for number in range(NUMERIC_FIELDS)]
    categorical = [f"C{number}" for number in range(len(FREQUENT_VALUE_COUNTS))]
    names, dtypes = ["label", *numeric, *categorical], dict.fromkeys(categorical, str)
    rows = pd.read_csv(path, sep="\t", names=names, dtype=dtypes)
    for name in numeric:
        values = rows[name].fillna(-9)
        buckets = values.mask(values > 2, 2 + np.floor(np.log(values.clip(lower=1)) ** 2))
        rows[name] = LabelEncoder().fit_transform(buckets)
    for name in categorical:
        values = rows[name].fillna("")
        counts = values[training].value_counts()
        common = values.where(values.isin(counts.index[counts >= min_count]), "rare")
        rows[name] = LabelEncoder().fit_transform(common)
    return rows


def main(path: str, directory: str, library: str, settings: str) -> None:
    split, hyperparameters = np.load(f"{directory}/split.npy"), json.loads(settings)
    rows = encode(path, split == 0, hyperparameters.pop("min_count"))
    import torch

    from benchmarks.tune_peer import train_network

    torch.set_flush_denormal(True)
    labels = rows.pop("label")
    trained = train_network(library, "deepfm", rows, labels, split, **hyperparameters)
    Path(directory, "peer.json").write_text(json.dumps([trained.best_auroc, trained.best_at]))


if __name__ == "__main__":
    main(*sys.argv[1:])
