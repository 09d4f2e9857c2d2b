"""From a Criteo file to encoded splits, beside Polars. Every time is that of a whole process.

Usage: python -m benchmarks.preprocessing PYTHON_WITH_POLARS [CRITEO_FILE]
Without a file, 4,000,000 rows are generated.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import criteo_like
from benchmarks.runs import time_command

GENERATED_ROWS, ROUND_COUNT = 4_000_000, 5
MIN_SPEEDUP, MAX_MEMORY_RATIO = 1, 0.5


def measure_process(python: str, module: str, data_path: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        return time_command(Path(name), python, "-m", f"benchmarks.{module}", data_path, name)


def main(peer_python: str, data_path: str = "") -> None:
    contenders = [(peer_python, "polars_peer"), (sys.executable, "encode")]
    with tempfile.NamedTemporaryFile(suffix=".tsv") as generated_file:
        if not data_path:
            criteo_like.write(Path(data_path := generated_file.name), GENERATED_ROWS)
        rounds = [
            [measure_process(*contender, data_path) for contender in contenders]
            for _ in range(ROUND_COUNT)
        ]
    (peer_seconds, peer_gigabytes), (seconds, gigabytes) = np.median(rounds, 0)
    # A shared host's speed drifts, so each round gives its own ratio.
    speedup = np.median([peer[0] / ctrflow[0] for peer, ctrflow in rounds])
    memory_ratio = gigabytes / peer_gigabytes
    print(f"Polars: {peer_seconds:.1f} s, {peer_gigabytes:.2f} GB")
    print(f"ctrflow: {seconds:.1f} s, {gigabytes:.2f} GB; speed-up {speedup:.2f}x")
    if speedup < MIN_SPEEDUP or memory_ratio > MAX_MEMORY_RATIO:
        sys.exit(f"missed: {MIN_SPEEDUP}x in {MAX_MEMORY_RATIO:.0%} of the memory")


if __name__ == "__main__":
    main(*sys.argv[1:])
