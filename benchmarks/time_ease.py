"""Fit EASE and list the top 100 for some histories, with one contender.

Usage: python -m benchmarks.time_ease CONTENDER DIRECTORY L2
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, load_npz

from benchmarks.workload import get_peak_bytes

K = 100
Benchmark = Callable[[], NDArray[np.integer]]


def prepare_ctrflow(train: csr_array, histories: csr_array, l2: float) -> Benchmark:
    import scipy.linalg  # noqa: F401  (Imports are not timed.)
    import sklearn.utils.extmath  # noqa: F401

    from ctrflow.config.training import TrainConfig
    from ctrflow.tasks.recommendation.histories import Histories
    from ctrflow.tasks.recommendation.models.base import rank_top_items
    from ctrflow.tasks.recommendation.models.baselines.model import PopularityRanker
    from ctrflow.tasks.recommendation.models.ease.model import EaseRanker, EaseSolver
    from ctrflow.training.device import select_hardware

    bounds, device = histories.indptr.astype(np.int64), select_hardware(TrainConfig()).device
    queries = Histories(histories.indices, histories.indices * 0, bounds[:-1], bounds[1:])
    torch.linalg.cholesky(torch.eye(2, device=device))

    def fit_and_rank() -> NDArray[np.integer]:
        solver = EaseSolver(train, device)
        solver.invert_gram(l2)
        popular = PopularityRanker(solver.item_counts)
        return rank_top_items(
            EaseRanker(solver.compute_weights()), popular, queries, K, train.shape[1], queries
        ).items

    return fit_and_rank


def prepare_numpy(train: csr_array, histories: csr_array, l2: float) -> Benchmark:
    """The paper's five lines, which are also how RecTools fits."""

    def fit_and_rank() -> NDArray[np.integer]:
        gram = (train.T @ train).toarray()
        gram[np.diag_indices_from(gram)] += l2
        weights = np.linalg.inv(gram)
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        return _rank_top_items(histories, weights)

    return fit_and_rank


def prepare_lenskit(
    train: csr_array, histories: csr_array, l2: float, solver: str = "torch"
) -> Benchmark:
    """Its own scoring reads the whole matrix for each user, so it uses `_rank_top_items`."""
    import pandas as pd
    from lenskit.data import from_interactions_df
    from lenskit.knn import EASEScorer
    from lenskit.training import TrainingOptions

    users, items = train.nonzero()
    data = from_interactions_df(pd.DataFrame({"user_id": users, "item_id": items}))
    assert np.array_equal(data.items.ids(), np.arange(train.shape[1]))

    def fit_and_rank() -> NDArray[np.integer]:
        model = EASEScorer(regularization=l2)
        model.train(data, TrainingOptions(environment={"LK_EASE_SOLVER": solver}))
        return _rank_top_items(histories, model.weights)

    return fit_and_rank


def _rank_top_items(histories: csr_array, weights: NDArray[np.float32]) -> NDArray[np.integer]:
    weights, lists = np.ascontiguousarray(weights), []
    for start in range(0, histories.shape[0], 500):
        scores = -(histories[start : start + 500] @ weights)
        scores[histories[start : start + 500].nonzero()] = np.inf
        best = scores.argpartition(K, 1)[:, :K]
        lists.append(np.take_along_axis(best, np.take_along_axis(scores, best, 1).argsort(1), 1))
    return np.concatenate(lists)


CONTENDERS: dict[str, Callable[[csr_array, csr_array, float], Benchmark]] = {
    "ctrflow": prepare_ctrflow,
    "numpy": prepare_numpy,
    "lenskit": prepare_lenskit,
    "lenskit-scipy": lambda *arguments: prepare_lenskit(*arguments, solver="scipy"),
}


def main(contender: str, directory: str, l2: str) -> None:
    train, histories = (load_npz(Path(directory, f"{name}.npz")) for name in ("train", "histories"))
    fit_and_rank = CONTENDERS[contender](train, histories, float(l2))
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    lists = fit_and_rank()
    seconds, matrices = (
        time.perf_counter() - started,
        (get_peak_bytes() - before) / 4 / train.shape[1] ** 2,
    )
    np.save(Path(directory, f"{contender}.npy"), lists)
    print(json.dumps({"seconds": seconds, "matrices": matrices}))


if __name__ == "__main__":
    main(*sys.argv[1:])
