"""Score raw Criteo rows to a file with a peer, as in its examples.

Usage: python -m benchmarks.score_peer LIBRARY TRAINING_FILE FILE_TO_SCORE OUT
Prints the seconds from reading to writing. The weights are untrained, which costs the same.
"""

import sys
import time

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.peer_models import PEERS, Settings
from benchmarks.workload import Shape

NUMERIC_COLUMNS, CATEGORICAL_COLUMNS = list(range(1, 14)), list(range(14, 40))


def read(path: str) -> pd.DataFrame:
    rows = pd.read_csv(path, sep="\t", header=None, dtype=dict.fromkeys(CATEGORICAL_COLUMNS, str))
    numbers = rows[NUMERIC_COLUMNS].fillna(-9)
    buckets = numbers.mask(numbers > 2, np.floor(np.log(numbers.clip(lower=1)) ** 2))
    return buckets.join(rows[CATEGORICAL_COLUMNS].fillna("missing"))


def main(library: str, training: str, scored: str, out: str) -> None:
    encoder = OrdinalEncoder(dtype=int, handle_unknown="use_encoded_value", unknown_value=-1)
    sizes = [len(values) + 1 for values in encoder.fit(read(training)).categories_]
    peer = PEERS[library]("deepfm", sizes, Settings(Shape(hidden=(128, 64)), 4096))
    peer.network.eval()
    started = time.perf_counter()
    ids = torch.from_numpy(encoder.transform(read(scored)) + 1)
    with torch.no_grad():
        probabilities = torch.cat([*map(peer.probabilities, ids.split(4096))])
    pd.DataFrame({"probability": probabilities.numpy()}).to_csv(out, index=False)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
