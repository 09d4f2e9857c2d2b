"""The overhead of a run, apart from training. Usage: python -m benchmarks.overhead"""

import sys
import tempfile
from pathlib import Path

from benchmarks.runs import CTRFLOW, time_command

FEW, MANY = 2, 22
REFERENCE_CODE = "import kfp, mlflow"
"""Every run needs these imports. The limits are multiples of their time."""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        directory = Path(scratch_directory)

        def run(seeds: int, first_seed: int) -> float:
            """Time a run of tiny variants, whose cost is almost entirely overhead."""
            options = ["--models", "fm", "--dims", "4", "--seeds", seeds]
            options += ["--out", directory / "out"]
            options += ["--set", "data.generated_rows=2000", "--set", "explain.rows=0"]
            options += ["--set", f"train={{max_epochs: 2, seed: {first_seed}}}"]
            return time_command(directory, CTRFLOW, "run", "demo", *options)[0]

        run(1, 0)
        few, many = run(FEW, 100), run(MANY, 200)
        timings = {
            "each further variant": ((many - few) / (MANY - FEW), 0.35),
            f"a cached run of {FEW} variants": (run(FEW, 100), 2.0),
            "--help": (time_command(directory, CTRFLOW, "--help")[0], 0.08),
        }
        reference_seconds, _ = time_command(directory, sys.executable, "-c", REFERENCE_CODE)
    print(f"{REFERENCE_CODE}: {reference_seconds:.2f} s")
    missed = []
    for name, (seconds, max_ratio) in timings.items():
        ratio = seconds / reference_seconds
        print(f"{name}: {seconds:.2f} s, {ratio:.2f}x (at most {max_ratio}x)")
        missed += [name] * (ratio > max_ratio)
    if missed:
        sys.exit(f"too slow: {', '.join(missed)}")


if __name__ == "__main__":
    main()
