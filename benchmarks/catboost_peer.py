"""CatBoost with its defaults and early stopping, in the peers' environment.

Usage: python -m benchmarks.catboost_peer ROWS.parquet OUTPUT.json
ROWS has `label`, `split` (0, 1 or 2) and the features, of which the strings are categorical.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

STALLED_TREE_COUNT = 100


def main(rows_path: str, output_path: str) -> None:
    from catboost import CatBoostClassifier

    features = pd.read_parquet(rows_path)
    labels, splits = features.pop("label"), features.pop("split")
    categorical = list(features.select_dtypes(exclude="number"))
    features[categorical] = features[categorical].fillna("").astype(object)
    start_time = time.perf_counter()
    model = CatBoostClassifier(cat_features=categorical, allow_writing_files=False, verbose=False)
    model.fit(
        features[splits == 0],
        labels[splits == 0],
        eval_set=(features[splits == 1], labels[splits == 1]),
        early_stopping_rounds=STALLED_TREE_COUNT,
    )
    seconds = time.perf_counter() - start_time
    probabilities = model.predict_proba(features[splits == 2])[:, 1].tolist()
    Path(output_path).write_text(json.dumps([seconds, probabilities]))


if __name__ == "__main__":
    main(*sys.argv[1:])
