"""From a raw Criteo file to the peer's best validation AUROC.

Usage: python -m benchmarks.end_to_end PYTHON_WITH_THE_PEERS [CRITEO_FILE]
Without a file, 2,000,000 rows are generated. Every time is that of a whole process.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import criteo_like
from benchmarks.runs import CTRFLOW, time_command
from ctrflow.config.data import SplitConfig
from ctrflow.config.training import TrainConfig
from ctrflow.data.splitting import split_by_label
from ctrflow.tasks.classification.config import DEFAULT_HIDDEN, NetworkConfig, PreprocessConfig

GENERATED_ROWS, TARGET = 2_000_000, 4


def time_to_accuracy(
    peer: list[object], data: Path, directory: Path, rows: int
) -> tuple[float, float]:
    """The peer gets ctrflow's shape and defaults, and is timed until its best validation."""
    plan, network = TrainConfig().resolve_plan(rows), NetworkConfig()
    settings = {"batch": plan.batch_size, "l2": plan.table_l2, "dropout": network.dropout}
    settings |= {"hidden": DEFAULT_HIDDEN, "min_count": PreprocessConfig().resolve_min_count(rows)}
    started = time.time()
    time_command(directory, *peer, "FuxiCTR", json.dumps(settings))
    peer_auroc, reached_at = json.loads((directory / "peer.json").read_bytes())
    for epochs in range(1, plan.max_epochs + 1):
        run_directory = directory / f"epochs-{epochs}"
        command = [
            CTRFLOW,
            "run",
            "criteo",
            "--data",
            data,
            "--models",
            "deepfm",
            "--out",
            run_directory,
        ]
        seconds, _ = time_command(run_directory, *command, "--set", f"train.max_epochs={epochs}")
        if (auroc := pd.read_csv(run_directory / "results.csv")["val_auroc"][0]) >= peer_auroc:
            print(
                f"Validation AUROC: peer {peer_auroc:.4f}; ctrflow {auroc:.4f} in {epochs} epochs"
            )
            return reached_at - started, seconds
    sys.exit(f"ctrflow did not reach the peer's validation AUROC, {peer_auroc:.4f}")


def main(peer_python: str, data_path: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        directory, data = (
            Path(scratch_directory),
            Path(data_path or f"{scratch_directory}/generated.tsv"),
        )
        if not data_path:
            criteo_like.write(data, GENERATED_ROWS)
        labels = pd.read_csv(data, sep="\t", header=None, usecols=[0], dtype=np.int8)[0].to_numpy()
        split = split_by_label(labels, SplitConfig().ratios, SplitConfig().seed)
        np.save(directory / "split.npy", split)
        peer = [peer_python, "-m", "benchmarks.run_peer", data, directory]
        row_count = np.count_nonzero(split == 0)
        peer_seconds, seconds = time_to_accuracy(peer, data, directory, row_count)
    print(f"Peer {peer_seconds:.1f} s, ctrflow {seconds:.1f} s, {peer_seconds / seconds:.1f}x")
    if peer_seconds < TARGET * seconds:
        sys.exit(f"missed {TARGET}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
