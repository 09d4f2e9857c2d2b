"""Time each command and each model on generated Criteo rows, through the CLI and the Python API.

Usage: python -m benchmarks.commands commands|models [ROW_COUNT ...]
Networks train for one epoch. The CLI is timed from start to exit, and the API without imports.
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import ctrflow
from benchmarks.criteo_like import FREQUENT_VALUE_COUNTS
from benchmarks.runs import CTRFLOW, run, time_command
from ctrflow.data.synthetic import generate_click_log

DEFAULT_ROW_COUNTS = {"commands": (10_000, 1_400_000), "models": (14_000, 140_000)}


def time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_commands(directory: Path, row_count: int) -> dict[str, float]:
    rows = generate_click_log(2 * row_count, FREQUENT_VALUE_COUNTS)[0].to_pandas()
    old_rows, new_rows = rows[:row_count], rows[row_count:]
    old_rows.to_csv(old_path := directory / "old.csv", index=False)
    new_rows.to_csv(new_path := directory / "new.csv", index=False)
    recipe, model = directory / "recipe.yaml", directory / "model"
    run_options = ["--models", "deepfm", "--set", "train.max_epochs=1", "--out", model]
    commands = {
        "init": ["init", old_path, "--label", "label", "--out", recipe],
        "run": ["run", recipe, *run_options],
        "run, cached": ["run", recipe, *run_options],
        "predict": ["predict", model, new_path, "--allow-shift", "--out", directory / "scores.csv"],
        "evaluate": ["evaluate", model, "--data", new_path, "--out", directory / "check"],
        "export": ["export", model, "--format", "onnx", "--out", directory / "onnx"],
        "cache": ["cache"],
    }
    seconds = {
        f"ctrflow {name}": time_command(directory, CTRFLOW, *arguments)[0]
        for name, arguments in commands.items()
    }
    os.environ |= {"CTRFLOW_HOME": str(directory / "api"), "MLFLOW_TRACKING_URI": ""}
    settings = {"models": ["deepfm"], "train.max_epochs": 1}
    predictor = ctrflow.load_model(model)
    calls = {
        "run": partial(ctrflow.run, recipe, old_rows, out=directory / "run", settings=settings),
        "load_model": partial(ctrflow.load_model, model),
        "predict": partial(predictor.predict, new_rows),
        "evaluate": partial(ctrflow.evaluate, model, new_rows, out=directory / "evaluation"),
    }
    with warnings.catch_warnings(action="ignore"):
        return seconds | {f"{name}()": time_call(call) for name, call in calls.items()}


def time_models(directory: Path, row_count: int) -> dict[str, float]:
    """Return each model's training seconds. As in any grid, the variants share the cores."""
    settings = ["--set", f"data.generated_rows={row_count}", "--set", "train.max_epochs=1"]
    return run(directory, "run", "criteo", *settings)["train_seconds"].sort_index().to_dict()


def main(subject: str, *row_counts: str) -> None:
    measure_times = {"commands": time_commands, "models": time_models}[subject]
    seconds = {}
    for row_count in map(int, row_counts or DEFAULT_ROW_COUNTS[subject]):
        with tempfile.TemporaryDirectory() as directory:
            seconds[f"{row_count:,} rows"] = measure_times(Path(directory), row_count)
    print(pd.DataFrame(seconds).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
