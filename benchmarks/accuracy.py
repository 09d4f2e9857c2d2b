"""ctrflow's defaults against tuned peers, on the same five splits of a Criteo file.

Usage: python -m benchmarks.accuracy PYTHON_WITH_THE_PEERS CRITEO_FILE DIRECTORY
DIRECTORY caches finished work, so that an interrupted run resumes.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.runs import read_test_rows, run, run_catboost
from benchmarks.tables import MODELS
from benchmarks.workload import LIBRARIES
from ctrflow.config.data import CRITEO, SplitConfig
from ctrflow.data.feature_reader import FeatureReader, LabelledRowReader
from ctrflow.data.splitting import split_by_label

SEEDS = range(42, 47)
NETWORKS = ("deepfm", "dcnv2")
CONTENDERS = [
    *((library, model) for model in NETWORKS for library in LIBRARIES),
    ("LightGBM", "gbdt"),
]


def build_tuning_split(splits: list[NDArray[np.int8]]) -> NDArray[np.int8]:
    """Validate on the rows that no split tests on, and train on as many others as a split does."""
    tested = np.any([split == 2 for split in splits], axis=0)
    tuning = np.where(tested, 0, 1).astype(np.int8)
    others = np.random.default_rng(0).permutation(np.flatnonzero(tested))
    tuning[others[np.count_nonzero(splits[0] == 0) :]] = 2
    return tuning


def main(peer_python: str, data: str, output_directory: str) -> None:
    directory = Path(output_directory)
    directory.mkdir(parents=True, exist_ok=True)
    rows = pa.Table.from_batches(LabelledRowReader(FeatureReader(CRITEO), [Path(data)]))
    rows = rows.rename_columns(CRITEO.order)
    labels = rows["label"].to_numpy()
    splits = {str(seed): split_by_label(labels, SplitConfig().ratios, seed) for seed in SEEDS}
    pq.write_table(rows, directory / "rows.parquet")
    np.savez(directory / "splits.npz", tuning=build_tuning_split(list(splits.values())), **splits)

    records = []
    for seed, split in splits.items():
        options = ["--data", data, "--models", MODELS, "--set", f"split.seed={seed}"]
        results = run(directory, seed, "criteo", *options)
        tested = read_test_rows(directory / seed, results["variant"].iloc[0])["row"]
        assert np.array_equal(tested, np.flatnonzero(split == 2))
        results.loc["leader on validation"] = results.iloc[0]
        records += [("ctrflow", model, seed, r.auroc, r.logloss) for model, r in results.iterrows()]
        path = directory / f"catboost-{seed}.json"
        _, scores = run_catboost(peer_python, rows.to_pandas().assign(split=split), path)
        metrics = (f(labels[split == 2], scores) for f in (roc_auc_score, log_loss))
        records.append(("CatBoost", "gbdt", seed, *metrics))
    for library, model in CONTENDERS:
        if not (saved := directory / f"{library}-{model}.json").exists():
            command = [peer_python, "-m", "benchmarks.tune_peer", directory, library, model]
            subprocess.run(command, check=True)
        hyperparameters, predictions = json.loads(saved.read_bytes())
        print(f"{library} {model}: {hyperparameters}")
        for seed, scores in predictions.items():
            metrics = (f(labels[splits[seed] == 2], scores) for f in (roc_auc_score, log_loss))
            records.append((library, model, seed, *metrics))

    table = pd.DataFrame(records, columns=["library", "model", "seed", "auroc", "logloss"])
    table = table.set_index(["library", "model", "seed"]).sort_index()
    means = table.groupby(["library", "model"]).mean()
    print(means.sort_values("auroc", ascending=False).round(4).to_string())
    peers, missed = means.drop("ctrflow")["auroc"], []
    targets = [(model, model, 0.005) for model in NETWORKS] + [
        ("leader on validation", "gbdt", 0.003)
    ]
    for our_model, peer_model, target in targets:
        library = peers[:, peer_model].idxmax()
        differences = table.loc["ctrflow", our_model] - table.loc[library, peer_model]
        auroc, logloss = differences.mean()
        spread = f"{differences.auroc.min():+.4f} to {differences.auroc.max():+.4f} by split"
        print(
            f"{our_model} minus {library}: AUROC {auroc:+.4f} ({spread}), log loss {logloss:+.4f}"
        )
        if auroc < target or logloss >= 0:
            missed.append(f"{our_model} by {target}")
    if missed:
        sys.exit(f"not ahead: {', '.join(missed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
