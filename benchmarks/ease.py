"""EASE beside the paper's NumPy method and LensKit: time, memory and agreement.

Usage: python -m benchmarks.ease PYTHON_WITH_LENSKIT [MOVIELENS]

Without MovieLens's ratings, the data is generated, in the shape of MovieLens-20M.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, save_npz

from benchmarks.time_ease import CONTENDERS
from ctrflow.metrics.ranking import TargetRanks
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.tasks.recommendation.dataset import EncodedDataset
from ctrflow.tasks.recommendation.preprocessing import write_encoded
from ctrflow.tasks.recommendation.sampling import write_sample
from ctrflow.tasks.recommendation.schema import TEST
from ctrflow.tasks.recommendation.splitting import write_split
from ctrflow.tasks.registry import get_task

USERS, ITEMS, EVENTS, QUERY_COUNT = 136_677, 20_108, 10_000_000, 10_000
L2 = 250
MIN_NUMPY_SPEEDUP, MAX_MATRICES = 3, 1.5


def build_binary_matrix(users: np.ndarray, items: np.ndarray, width: int) -> csr_array:
    coordinates = users.astype(np.int32), items.astype(np.int32)
    return csr_array(
        (np.ones(len(users), np.float32), coordinates), (users.max() + 1, width)
    ).sign()


def generate_interactions() -> csr_array:
    """Log-normal activity and a long tail, with each user leaning to one of 16 genres."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1.1, USERS).clip(max=70)
    users = np.arange(USERS).repeat(5 + (activity / activity.sum() * 1.05 * EVENTS).astype(int))
    popularities = 1 / (np.arange(ITEMS - 16) + 100) ** 1.4
    items = rng.choice(len(popularities), len(users), p=popularities / popularities.sum())
    items = np.where(rng.random(len(users)) < 0.3, items // 16 * 16 + users % 16, items)
    items[rng.choice(len(items), ITEMS, replace=False)] = np.arange(ITEMS)
    return build_binary_matrix(users, items, ITEMS)


def split_movielens(path: str, directory: Path) -> EncodedDataset:
    recipe = load_recipe("movielens", [("data.path", path)])
    sampling, splitting, encoding = recipe.get_step_configs()
    sample, split, *outputs = (directory / name for name in ("sample", "split", "a", "b", "c"))
    write_sample(get_task(recipe.task).fingerprint_source(recipe), sampling, sample)
    write_split(sample, splitting, split)
    write_encoded(sample, split, encoding, *outputs)
    return EncodedDataset(outputs[0])


def main(peer_python: str, movielens: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        directory, targets = Path(scratch_directory), None
        if movielens:
            log = split_movielens(movielens, directory).log
            train = build_binary_matrix(
                log.users[log.is_training], log.items[log.is_training], log.item_count
            )
            histories = build_binary_matrix(
                *log.get_queries(TEST).histories.get_distinct_items(log.item_count), log.item_count
            )
            targets = log.get_queries(TEST).targets.get_distinct_items(log.item_count)
        else:
            train = generate_interactions()
            histories = train[:QUERY_COUNT]
        save_npz(directory / "train.npz", train, compressed=False)
        save_npz(directory / "histories.npz", histories, compressed=False)
        print(f"{train.shape[0]:,} users, {train.shape[1]:,} items, {train.nnz:,} events")
        results = {}
        for name in CONTENDERS:
            python = peer_python if name.startswith("lenskit") else sys.executable
            command = [python, "-m", "benchmarks.time_ease", name, scratch_directory, str(L2)]
            results[name] = result = json.loads(subprocess.check_output(command).splitlines()[-1])
            lists, ours = np.load(directory / f"{name}.npy"), np.load(directory / "ctrflow.npy")
            overlap = np.mean([np.isin(a, b).mean() for a, b in zip(lists, ours, strict=True)])
            ratio = result["seconds"] / results["ctrflow"]["seconds"]
            line = f"{name:14}{result['seconds']:7.1f} s {ratio:5.1f}x"
            line += f" {result['matrices']:5.2f} matrices, {overlap:.2%} of ctrflow's lists"
            for metric in ("recall_at_20", "ndcg_at_100") if targets else ():
                values = TargetRanks.from_ranked_lists(lists, *targets).compute_metric(metric)
                line += f", {metric} {values.mean():.5f}"
            print(line, flush=True)
    ours = results.pop("ctrflow")
    limit = min(
        results["numpy"]["seconds"] / MIN_NUMPY_SPEEDUP,
        *(result["seconds"] for result in results.values()),
    )
    if not movielens and (ours["seconds"] > limit or ours["matrices"] > MAX_MATRICES):
        sys.exit(f"slower than its target, or over {MAX_MATRICES} matrices")


if __name__ == "__main__":
    main(*sys.argv[1:])
