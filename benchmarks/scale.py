"""Time and memory of each step, on a Criteo file, for one epoch of the default DeepFM.

Usage: python -m benchmarks.scale FILE [LAST_STEP]
`python -m benchmarks.criteo_like FILE` generates one of full size.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.runs import CTRFLOW, time_command

MAX_GB = {"plan": 4, "sample": 4, "split": 4, "preprocess": 4}
MAX_GB |= {"train": 8, "evaluate": 8, "report": 8, "publish": 8}


def main(data: str, last: str = "publish") -> None:
    recipe = ["criteo", "--data", data, "--models", "deepfm", "--set", "train.max_epochs=1"]
    exceeded = []
    with tempfile.TemporaryDirectory(dir=Path(data).parent) as scratch_directory:
        for step, limit in MAX_GB.items():
            options = [*(recipe if step == "plan" else ()), "--out", scratch_directory]
            seconds, gigabytes = time_command(
                Path(scratch_directory), CTRFLOW, "step", step, *options
            )
            print(f"{step:12}{seconds:8.1f} s {gigabytes:6.2f} GB", flush=True)
            exceeded += [step] * (gigabytes > limit)
            if step == last:
                break
    if exceeded:
        sys.exit(f"over the memory limit: {', '.join(exceeded)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
