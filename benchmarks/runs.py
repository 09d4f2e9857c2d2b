"""Run the command line in a subprocess, and read its outputs."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ctrflow.metrics.classification import RocCurve, ScoredRows
from ctrflow.metrics.influences import compute_influences
from ctrflow.metrics.intervals import MetricSamples

CTRFLOW = Path(sys.executable).with_name("ctrflow")


def run(directory: Path, name: str, *arguments: str) -> pd.DataFrame:
    """Return the results by model, best on validation first. `directory` also holds the cache."""
    time_command(directory, CTRFLOW, "run", *arguments, "--out", directory / name)
    return pd.read_csv(directory / name / "results.csv", index_col="model")


def read_test_rows(out: Path, variant: str) -> pd.DataFrame:
    return pd.read_parquet(out / "predictions" / f"{variant}.parquet").query("split == 'test'")


def run_catboost(peer_python: str, rows: pd.DataFrame, path: Path) -> tuple[float, list[float]]:
    """Return CatBoost's training seconds and test probabilities, which are cached at `path`."""
    if not path.exists():
        rows.to_parquet(rows_path := path.with_suffix(".parquet"))
        subprocess.run([peer_python, "-m", "benchmarks.catboost_peer", rows_path, path], check=True)
    seconds, probabilities = json.loads(path.read_bytes())
    return seconds, probabilities


def sample_auroc(labels: ArrayLike, probabilities: ArrayLike) -> MetricSamples:
    """Return the AUROC with each row's influence, for a paired confidence interval."""
    rows = ScoredRows(np.asarray(labels), np.asarray(probabilities))
    roc = RocCurve.from_scores(rows)
    return MetricSamples([roc.compute_area()], compute_influences(rows, roc, None)["auroc"])


def time_command(directory: Path, *command: object) -> tuple[float, float]:
    """Return the seconds from start to exit, and the peak GB of the largest process."""
    started = time.perf_counter()
    environment = os.environ | {"CTRFLOW_HOME": str(directory / "home"), "MLFLOW_TRACKING_URI": ""}
    process = subprocess.Popen(list(map(str, command)), stdout=sys.stderr, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit / 1e9
