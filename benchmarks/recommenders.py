"""The attention two-tower model and ELSA, each beside its reference.

Usage: python -m benchmarks.recommenders quality DATA_DIRECTORY [--checks NAME ...]
       python -m benchmarks.recommenders timing
DATA_DIRECTORY has the subdirectories `retail`, `movielens` and `movielens-1m`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.runs import CTRFLOW, time_command

SASREC_HIT_RATE, MIN_ELSA_RATIO, MAX_ELSA_GIGABYTES = 0.285, 0.95, 4
RETAIL_ITEM_COUNT = 3665
SPLIT_SEEDS = range(42, 62)
LARGE_ITEM_COUNT, LARGE_USER_COUNT, EVENTS_PER_USER, GROUP_SIZE = 200_000, 50_000, 40, 200
TIMING_ROW_COUNTS = (100_000, 1_000_000)


def run_recipe(directory: Path, recipe: str, settings: dict[str, object]) -> pd.DataFrame:
    """Return the results by variant, with the peak GB of the run's largest process."""
    output_directory = Path(tempfile.mkdtemp(dir=directory))
    options = [f"--set={key}={value}" for key, value in settings.items()]
    _, gigabytes = time_command(
        directory, CTRFLOW, "run", recipe, *options, "--out", output_directory
    )
    results = pd.read_csv(output_directory / "results.csv", index_col="variant")
    return results.assign(peak_gigabytes=gigabytes)


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n{table.round(4).to_string()}\n", flush=True)


def check_retail(data_directory: Path, directory: Path) -> bool:
    settings = {"data.path": data_directory / "retail"}
    results = run_recipe(directory, "retail", settings).set_index("model")
    chance_recall = 20 / RETAIL_ITEM_COUNT
    print_table(
        f"retail (target: two-tower above all, and cold recall above chance, {chance_recall:.4f})",
        results.filter(regex="recall_at_20|^ndcg_at_100$|verdict").T,
    )
    is_best = (results["verdict"].drop("two-tower") == "worse").all()
    return is_best and results["cold_recall_at_20_low"]["two-tower"] > chance_recall


def check_splits(data_directory: Path, directory: Path) -> bool:
    """A split of `ml-latest-small` has only 60 test users, so the metrics are means over splits."""
    settings = {"data.path": data_directory / "movielens"}
    results = pd.concat(
        run_recipe(directory, "movielens", settings | {"split.seed": seed}) for seed in SPLIT_SEEDS
    )
    metrics = results.groupby("model")[["recall_at_20", "recall_at_50", "ndcg_at_100"]]
    print_table(f"ml-latest-small, {len(SPLIT_SEEDS)} splits", metrics.agg(["mean", "std"]))
    return (metrics.mean().idxmax() == "ease").all()


def check_sequence(data_directory: Path, directory: Path) -> bool:
    """With one target per user, Recall@10 is the hit rate."""
    (items_path,) = (data_directory / "movielens-1m").glob("movies.dat*")
    settings = {"data.path": items_path.parent, "columns.items": items_path.name}
    results = run_recipe(directory, "movielens-sequence", settings).set_index("model")
    print_table(
        f"MovieLens-1M, last item held out (SASRec's hit rate at 10: {SASREC_HIT_RATE})",
        results.filter(regex="^recall_at_10(_|$)|ndcg_at_100$"),
    )
    return results["recall_at_10"]["two-tower"] >= SASREC_HIT_RATE


def check_elsa(data_directory: Path, directory: Path) -> bool:
    settings = {"data.path": data_directory / "movielens-1m", "dims": [64, 256]}
    results = run_recipe(directory, "movielens", settings | {"models": "[ease, elsa]"})
    results["ratio"] = results["ndcg_at_100"] / results["ndcg_at_100"]["ease-s0"]
    print_table(
        f"MovieLens-1M, held-out users (target: {MIN_ELSA_RATIO} of EASE's NDCG@100)",
        results.filter(regex="^ndcg_at_100$|^ndcg_at_100_(low|high)|ratio|parameters"),
    )
    return results["ratio"].min() >= MIN_ELSA_RATIO


def generate_large_catalogue() -> pd.DataFrame:
    """Each user's items are from one group of GROUP_SIZE items."""
    rng = np.random.default_rng(0)
    users = np.arange(LARGE_USER_COUNT).repeat(EVENTS_PER_USER)
    groups = users % (LARGE_ITEM_COUNT // GROUP_SIZE)
    items = groups * GROUP_SIZE + rng.integers(GROUP_SIZE, size=len(users))
    missing_items = np.setdiff1d(np.arange(LARGE_ITEM_COUNT), items)
    users = np.append(users, missing_items // GROUP_SIZE)
    return pd.DataFrame({"user": users, "item": np.append(items, missing_items)})


def check_memory(data_directory: Path, directory: Path) -> bool:
    generate_large_catalogue().to_parquet(events_path := directory / "generated.parquet")
    (recipe_path := directory / "recipe.yaml").write_text("task: recommend")
    settings = {"data.path": events_path, "models": "[elsa, popularity]", "split.max_queries": 2000}
    results = run_recipe(directory, str(recipe_path), settings | {"split.ratios": [18, 1, 1]})
    print_table(
        f"{LARGE_ITEM_COUNT:,} generated items (target: {MAX_ELSA_GIGABYTES} GB)",
        results[["ndcg_at_100", "parameters", "peak_gigabytes"]],
    )
    return results["peak_gigabytes"].max() <= MAX_ELSA_GIGABYTES


CHECKS = {
    "splits": check_splits,
    "retail": check_retail,
    "sequence": check_sequence,
    "elsa": check_elsa,
    "memory": check_memory,
}


def time_models(directory: Path) -> None:
    settings = {
        "dims": [64],
        "network.user_encoder": "attention",
        "network.history": 50,
        "network.skip_minutes": [0],
        "evaluate.staleness_minutes": [0],
        "split.max_queries": 2000,
        "train.max_epochs": 1,
        "train.checks_per_epoch": 1,
    }
    results = [
        run_recipe(
            directory,
            "demo-recommend",
            settings | {"models": [model], "data.generated_rows": row_count},
        )
        for model in ("two-tower", "elsa")
        for row_count in TIMING_ROW_COUNTS
    ]
    columns = ["train_rows", "parameters", "train_seconds", "peak_gigabytes"]
    print_table("One epoch with its validation, on generated events", pd.concat(results)[columns])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    quality = commands.add_parser("quality")
    quality.add_argument("data_directory", type=Path)
    quality.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    commands.add_parser("timing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if options.command == "timing":
            time_models(directory)
            return
        data_directory = options.data_directory.absolute()
        missed = [name for name in options.checks if not CHECKS[name](data_directory, directory)]
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
