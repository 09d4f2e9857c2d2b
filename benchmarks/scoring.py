"""Scoring speed and memory of the default DeepFM, on generated rows in Criteo's format.

Usage: python -m benchmarks.scoring PYTHON_WITH_THE_PEERS
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import ctrflow
from benchmarks.criteo_like import FREQUENT_VALUE_COUNTS
from benchmarks.runs import run
from benchmarks.workload import LIBRARIES
from ctrflow.data.synthetic import generate_click_log, write_criteo
from ctrflow.serving.batch import predict_file
from ctrflow.tracking.export import mlflow

TRAINED_ROWS, SCORED_ROWS = 200_000, 1_000_000
TARGET_RATIO, TARGET_MS, MEMORY_GROWTH = 3, 5, 1.1


def time_predict_command(model: Path, data: Path) -> tuple[float, float]:
    """The seconds and peak GB of `ctrflow predict`, from start to exit."""
    arguments = ["-m", "ctrflow", "predict", model, data, "--out", data.with_name("scores.csv")]
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:  # A child's ru_maxrss would start from this process's size.
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM:" in status else peak
        time.sleep(0.05)
    assert process.returncode == os.EX_OK
    return time.perf_counter() - started, peak * 1024 / 1e9


def time_single_rows(directory: Path, rows: pd.DataFrame) -> dict[str, float]:
    model, pyfunc = ctrflow.load_model(directory), mlflow.pyfunc.load_model(str(directory))
    frames = [rows.iloc[[row]] for row in range(len(rows))]
    milliseconds = {}
    for name, score, inputs in (
        ("dict", model.predict, json.loads(rows.to_json(orient="records"))),
        ("DataFrame", model.predict, frames),
        ("pyfunc", pyfunc.predict, frames),
    ):
        timings = []
        for row in inputs:
            started = time.perf_counter()
            score(row)
            timings.append(time.perf_counter() - started)
        milliseconds[name] = 1000 * statistics.median(timings)
    return milliseconds


def main(peer_python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        directory = Path(scratch_directory)
        table = generate_click_log(TRAINED_ROWS + SCORED_ROWS, FREQUENT_VALUE_COUNTS)[0]
        training, scored = directory / "train.tsv", directory / "score.tsv"
        out = directory / "out.csv"
        write_criteo(table[:TRAINED_ROWS], training)
        write_criteo(table[TRAINED_ROWS:], scored)
        options = ["--models", "deepfm", "--set", "train.max_epochs=1"]
        run(directory, "run", "criteo", "--data", str(training), *options)
        model = directory / "run" / "models" / "deepfm-d16-s0"

        peers = {}
        for library in LIBRARIES:
            arguments = ["-m", "benchmarks.score_peer", library, training, scored, out]
            peers[library] = float(subprocess.check_output([peer_python, *arguments]).split()[-1])
        started = time.perf_counter()
        predict_file(str(model), str(scored), None, directory / "ours.csv", (), "utf-8")
        ours = time.perf_counter() - started
        for name, seconds in (peers | {"ctrflow": ours}).items():
            ratio = min(peers.values()) / seconds
            print(
                f"{name:14} {SCORED_ROWS / seconds:9,.0f} rows/s {ratio:5.1f}x, excluding imports"
            )

        with (larger := directory / "larger.tsv").open("wb") as file:
            for _ in range(10):
                file.write(scored.read_bytes())
        peaks = []
        for rows, data in ((SCORED_ROWS, scored), (10 * SCORED_ROWS, larger)):
            seconds, peak = time_predict_command(model, data)
            peaks.append(peak)
            print(f"ctrflow predict, {rows:,} rows: {rows / seconds:,.0f} rows/s, {peak:.2f} GB")
        times = time_single_rows(model, table[-300:].drop_columns("label").to_pandas())
        print("one row:", ", ".join(f"{name} {ms:.1f} ms" for name, ms in times.items()))
    slow = min(peers.values()) < TARGET_RATIO * ours or times["DataFrame"] > TARGET_MS
    if slow or peaks[1] > MEMORY_GROWTH * peaks[0]:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main(*sys.argv[1:])
