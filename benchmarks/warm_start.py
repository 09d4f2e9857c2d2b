"""A warm start on the newest rows against full retraining, on a log in time order.

Usage: python -m benchmarks.warm_start DIRECTORY [CRITEO_FILE]
Without a file, the log is generated, and its users and ads change from day to day.
"""

import json
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd

from benchmarks.runs import run
from ctrflow.config.data import CRITEO
from tests.support.ad_log import AD_LOG_COLUMNS, generate_days

BOUNDARIES = {"history": 0, "yesterday": 0.6, "today": 0.7, "validation": 0.8, "test": 0.9, "": 1}
"""Yesterday's model trains on the history, and is validated on yesterday's rows."""
GENERATED_DAYS, GENERATED_ROWS_PER_DAY = 10, 20_000
MAX_AUROC_LOSS, MAX_TIME_RATIO = 0.002, 1 / 3


def main(output_directory: str, data: str | None = None) -> None:
    (directory := Path(output_directory).absolute()).mkdir(parents=True, exist_ok=True)
    if data:
        rows, columns = pd.read_csv(data, sep="\t", names=CRITEO.order, dtype=str), {}
    else:
        rows, columns = generate_days(0, GENERATED_DAYS, GENERATED_ROWS_PER_DAY), AD_LOG_COLUMNS
    for (name, start), (_, stop) in pairwise(BOUNDARIES.items()):
        part = rows[round(start * len(rows)) : round(stop * len(rows))]
        part.to_csv(directory / f"{name}.csv", index=False)

    def train_deepfm(name: str, pattern: str, validation: str, *settings: str) -> pd.Series:
        paths = {"path": pattern, "validation_path": validation, "test_path": "test"}
        assignments = [f"data.{key}={directory}/{value}.csv" for key, value in paths.items()]
        assignments += [f"columns={json.dumps(columns)}", "explain.rows=0", *settings]
        options = [f"--set={assignment}" for assignment in assignments]
        return run(directory, name, "criteo", "--models", "deepfm", *options).iloc[0]

    base_model = f"train.warm_start={directory}/base"
    runs = {
        "yesterday's model": train_deepfm("base", "history", "yesterday"),
        "full retraining": train_deepfm("full", "*y", "validation"),
        "warm start": train_deepfm("warm", "*day", "validation", base_model),
    }
    results = pd.DataFrame(runs).T[["train_rows", "auroc", "logloss", "train_seconds"]]
    print(results.astype(float).round(4).to_string())
    full, warm = runs["full retraining"], runs["warm start"]
    is_slow = warm.train_seconds > MAX_TIME_RATIO * full.train_seconds
    if is_slow or warm.auroc < full.auroc - MAX_AUROC_LOSS:
        sys.exit("the warm start misses its target")


if __name__ == "__main__":
    main(*sys.argv[1:])
