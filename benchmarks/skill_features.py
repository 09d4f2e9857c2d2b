"""Time the skills pipeline from generated postings to encoded features, at two sizes.

Usage: python -m benchmarks.skill_features
"""

import sys
import tempfile
import time
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.workload import get_peak_bytes
from ctrflow.data.splitting import write_split
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.tasks.registry import get_task
from ctrflow.tasks.skills.preprocessing import write_features
from ctrflow.tasks.skills.sampling import write_labelled_sample
from ctrflow.tasks.skills.synthetic import write_synthetic_market

SIZES = (25_000, 100_000)
MAX_SECONDS = 120
SIDE_TABLES = ("skills", "members", "labels", "applicants")


def time_features(postings: int, directory: Path) -> float:
    text = pq.read_table(write_synthetic_market(postings, directory, SIDE_TABLES)[0])["text"]
    words = pc.mean(pc.count_substring(text, " ")).as_py()
    names = [(f"data.{table}", f"{table}.parquet") for table in SIDE_TABLES]
    recipe, started = (
        load_recipe("skills", [("data.path", str(directory)), *names]),
        time.perf_counter(),
    )
    sample, split, *outputs = (directory / name for name in ("sample", "split", "a", "b", "c"))
    write_labelled_sample(get_task(recipe.task).fingerprint_source(recipe), recipe.sample, sample)
    write_split(sample, recipe.split, split)
    write_features(sample, split, recipe.get_step_configs()[2], *outputs)
    seconds = time.perf_counter() - started
    print(
        f"{postings:,} postings of {words:.0f} words: {seconds:.1f} s, "
        f"{get_peak_bytes() / 1e9:.1f} GB"
    )
    return seconds


def main() -> None:
    for postings in SIZES:
        with tempfile.TemporaryDirectory() as scratch_directory:
            if time_features(postings, Path(scratch_directory)) > MAX_SECONDS:
                sys.exit(f"over {MAX_SECONDS} s")


if __name__ == "__main__":
    main()
