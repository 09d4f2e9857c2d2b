"""Tune one peer's model on the tuning split, then save its test predictions for each other split.

Usage: python -m benchmarks.tune_peer DIRECTORY LIBRARY MODEL
DIRECTORY holds rows.parquet (raw rows) and splits.npz (0 train, 1 validation, 2 test, by name).
"""

import copy
import functools
import json
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from benchmarks.peer_models import PEERS, Settings
from benchmarks.workload import Shape

# Searched one setting at a time, in this order, from the first value of each.
NETWORK_SEARCH = {
    "l2": (1e-3, 1e-5, 1e-4, 1e-2),
    "learning_rate": (1e-3, 3e-3),
    "dropout": (0.0, 0.3),
    "min_count": (10, 3),
    "hidden": ((256, 128), (400, 400, 400)),
}
TREE_SEARCH = {
    "categories": ("grouped", "one by one", "as numbers"),
    "min_count": (50, 10, 200),
    "num_leaves": (16, 8, 31),
    "feature_fraction": (0.3, 0.6),
    "cat_smooth": (200, 10),
    "min_data_in_leaf": (100, 20),
    "learning_rate": (0.05, 0.02),
}
BATCH_SIZE, CHECKS_PER_EPOCH, MAX_EPOCHS, PATIENCE = 1024, 2, 12, 3
Scores = NDArray[np.floating]


class TrainedPeer(NamedTuple):
    val: Scores
    test: Scores
    best_auroc: float
    best_at: float


def encode_ids(columns: pd.DataFrame, training: NDArray[np.bool_], min_count: int) -> pd.DataFrame:
    """0 for a value that is rare in training; a missing value counts as a value."""

    def encode_column(column: pd.Series) -> NDArray[np.int64]:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        is_frequent = np.bincount(codes[training], minlength=codes.max() + 1) >= min_count
        return (is_frequent.cumsum() * is_frequent)[codes]

    return columns.apply(encode_column)


def score_with_network(
    library: str, model: str, rows: pd.DataFrame, split: NDArray[np.int8], **hyperparameters: Any
) -> tuple[Scores, Scores]:
    """Numbers above 2 become floor(ln² x), as in FuxiCTR."""
    numbers = rows.filter(regex="^I")
    buckets = numbers.mask(numbers > 2, np.floor(np.log(numbers.clip(lower=1)) ** 2))
    table = encode_ids(
        buckets.join(rows.filter(regex="^C")), split == 0, hyperparameters.pop("min_count")
    )
    return train_network(
        library, model, table, rows["label"], split, BATCH_SIZE, **hyperparameters
    )[:2]


def train_network(
    library: str,
    model: str,
    table: pd.DataFrame,
    clicks: pd.Series,
    split: NDArray[np.int8],
    batch: int,
    **hyperparameters: Any,
) -> TrainedPeer:
    """A validation without improvement divides the learning rate by ten, as in FuxiCTR."""
    ids, labels = torch.tensor(table.to_numpy()), torch.tensor(clicks.to_numpy()).float()
    torch.manual_seed(0)
    settings = Settings(
        Shape(hidden=hyperparameters.pop("hidden"), cross_layers=2), batch, **hyperparameters
    )
    peer = PEERS[library](model, (table.max() + 1).tolist(), settings)

    @torch.no_grad()
    def predict(code: int) -> Scores:
        peer.network.eval()
        return torch.cat([*map(peer.probabilities, ids[split == code].split(4096))]).numpy()

    training = torch.from_numpy(np.flatnonzero(split == 0))
    order = torch.cat([training[torch.randperm(len(training))] for _ in range(MAX_EPOCHS)])
    best, weights, bad_evaluations = 0.0, {}, 0
    for interval in order.chunk(MAX_EPOCHS * CHECKS_PER_EPOCH):
        peer.network.train()
        for indices in interval.chunk(round(len(interval) / batch)):
            peer.step(ids[indices], labels[indices])
        auroc = roc_auc_score(labels[split == 1], predict(1))
        if auroc > best:
            best, weights, bad_evaluations = auroc, copy.deepcopy(peer.network.state_dict()), 0
            best_at = time.time()
            continue
        if (bad_evaluations := bad_evaluations + 1) == PATIENCE:
            break
        for group in peer.optimizer.param_groups:
            group["lr"] /= 10
    peer.network.load_state_dict(weights)
    return TrainedPeer(predict(1), predict(2), best, best_at)


def score_with_trees(
    rows: pd.DataFrame, split: NDArray[np.int8], **hyperparameters: Any
) -> tuple[Scores, Scores]:
    """LightGBM on raw numbers, with early stopping and one of its categorical split modes."""
    import lightgbm

    categories = encode_ids(rows.filter(regex="^C"), split == 0, hyperparameters.pop("min_count"))
    category_mode = hyperparameters.pop("categories")
    table = rows.filter(regex="^I").join(
        categories.astype(int if category_mode == "as numbers" else "category")
    )
    hyperparameters["max_cat_to_onehot"] = 1 << 20 if category_mode == "one by one" else 4
    train, val = (lightgbm.Dataset(table[split == c], rows["label"][split == c]) for c in (0, 1))
    fixed = {"objective": "binary", "metric": "auc", "early_stopping_round": 100, "verbose": -1}
    booster = lightgbm.train(fixed | hyperparameters, train, 5000, [val])
    return booster.predict(table[split == 1]), booster.predict(table[split == 2])


def main(directory: str, library: str, model: str) -> None:
    torch.set_flush_denormal(True)  # L2 leaves subnormal weights, which are slow.
    rows, splits = (
        pd.read_parquet(f"{directory}/rows.parquet"),
        dict(np.load(f"{directory}/splits.npz")),
    )
    scores, search = functools.partial(score_with_network, library, model), NETWORK_SEARCH
    if library == "LightGBM":
        scores, search = score_with_trees, TREE_SEARCH
    tuning = splits.pop("tuning")

    def measure_validation_auroc(hyperparameters: dict[str, Any]) -> float:
        auroc = roc_auc_score(
            rows["label"][tuning == 1], scores(rows, tuning, **hyperparameters)[0]
        )
        print(f"{library} {model} {hyperparameters}: validation AUROC {auroc:.4f}", file=sys.stderr)
        return auroc

    hyperparameters = {name: values[0] for name, values in search.items()}
    best = measure_validation_auroc(hyperparameters)
    for name, values in search.items():
        for value in values[1:]:
            if (auroc := measure_validation_auroc(hyperparameters | {name: value})) > best:
                best, hyperparameters = auroc, hyperparameters | {name: value}
    tests = {
        name: scores(rows, split, **hyperparameters)[1].tolist() for name, split in splits.items()
    }
    Path(directory, f"{library}-{model}.json").write_text(json.dumps([hyperparameters, tests]))


if __name__ == "__main__":
    main(*sys.argv[1:])
