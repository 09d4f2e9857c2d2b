"""ctrflow's defaults against CatBoost's defaults and published results, on six public tables.

Usage: python -m benchmarks.tables PYTHON_WITH_CATBOOST DATA_DIRECTORY OUTPUT_DIRECTORY [OPTIONS]
OUTPUT_DIRECTORY caches finished work, so that an interrupted run resumes.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.public_tables import READERS
from benchmarks.runs import read_test_rows, run, run_catboost, sample_auroc
from ctrflow.config.data import FIXED_SPLIT_KEYS
from ctrflow.metrics.intervals import estimate_difference

MODELS = "lr,gbdt,fm,deepfm,dcnv2,ensemble"
BEST = "best"
"""The variant that ranks first on the validation split."""
CRITEO_SEEDS, MIN_CRITEO_AUROC = range(42, 47), 0.767
FRAPPE_REFERENCES = {"fm": 0.9671, "deepfm": 0.9842, "dcnv2": 0.9845, BEST: 0.9862}
"""Test AUROC after tuning, as published by BARS and, for the best, by QNN's authors."""
MAX_FRAPPE_LOGLOSS = 0.131


def write_recipe(rows: pd.DataFrame, directory: Path) -> Path:
    """Write the rows, and a recipe with no setting but the data and the columns."""
    splits = rows.get("split", pd.Series(0, rows.index))
    features = rows.drop(columns=["label", "split"], errors="ignore")
    data = {}
    for index, key in enumerate(["path", *FIXED_SPLIT_KEYS.values()][: splits.max() + 1]):
        data[key] = f"rows-{index}.parquet"
        rows.loc[splits == index, ["label", *features]].to_parquet(
            directory / data[key], index=False
        )
    numeric = list(features.select_dtypes("number"))
    columns = {"numeric": numeric, "categorical": list(features.drop(columns=numeric))}
    (path := directory / "recipe.yaml").write_text(
        yaml.safe_dump({"data": data, "columns": columns})
    )
    return path


def run_ctrflow(recipe: Path, models: str, split_seed: int) -> pd.DataFrame:
    options = ["--models", models, "--set", f"split.seed={split_seed}", "--set", "explain.rows=0"]
    results = run(recipe.parent, str(split_seed), str(recipe), *options)
    results.loc[BEST] = results.iloc[0]
    return results


def compare_with_catboost(
    peer_python: str, rows: pd.DataFrame, results: pd.DataFrame, run_directory: Path
) -> dict[str, object]:
    """Run CatBoost on the split of the run, and return a row of the printed table."""
    if "split" not in rows:
        scored = pd.read_parquet(run_directory / f"predictions/{results.variant[BEST]}.parquet")
        splits = np.zeros(len(rows), int)
        splits[scored["row"]] = np.where(scored["split"] == "val", 1, 2)
        rows = rows.assign(split=splits)
    seconds, probabilities = run_catboost(peer_python, rows, run_directory.parent / "catboost.json")
    test_rows = read_test_rows(run_directory, results.variant[BEST])
    labels = rows.loc[rows["split"] == 2, "label"].to_numpy()
    assert np.array_equal(labels, test_rows["label"])
    catboost = sample_auroc(labels, probabilities)
    lead = estimate_difference(sample_auroc(labels, test_rows["probability"]), catboost, 1)
    return {
        **results["auroc"],
        "CatBoost": catboost.values[0],
        "best variant": results.variant[BEST],
        "lead": lead.value,
        "low": lead.low,
        "high": lead.high,
        "gbdt seconds": round(results["train_seconds"].get("gbdt", 0)),
        "CatBoost seconds": round(seconds),
    }


def check_frappe(results: pd.DataFrame) -> list[str]:
    """Print the results beside the published ones, and return the missed targets."""
    table = results[["auroc", "logloss"]].join(pd.Series(FRAPPE_REFERENCES, name="published"))
    print(f"Frappe\n{table.round(4).to_string()}\n")
    missed = [f"Frappe {model}" for model in table.query("auroc < published").index]
    return missed + ["Frappe log loss"] * bool(table["logloss"][BEST] >= MAX_FRAPPE_LOGLOSS)


def check_criteo(recipe: Path, models: str) -> list[str]:
    """Print the means over five splits, and return the missed targets."""
    results = pd.concat(run_ctrflow(recipe, models, seed) for seed in CRITEO_SEEDS)
    means = results.groupby("model")[["auroc", "logloss"]].mean()
    print(f"Criteo, five splits (target {MIN_CRITEO_AUROC})\n{means.round(4).to_string()}\n")
    return ["Criteo"] * bool(means["auroc"][BEST] < MIN_CRITEO_AUROC)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python")
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--models", default=MODELS)
    parser.add_argument("--tables", nargs="+", choices=READERS, default=READERS)
    options = parser.parse_args()
    comparisons, missed = {}, []
    for name in options.tables:
        (directory := options.output_directory.absolute() / name).mkdir(parents=True, exist_ok=True)
        rows, seed = READERS[name](options.data_directory), CRITEO_SEEDS[0]
        recipe = write_recipe(rows, directory)
        results = run_ctrflow(recipe, options.models, seed)
        comparisons[name] = compare_with_catboost(
            options.peer_python, rows, results, directory / str(seed)
        )
        missed += check_frappe(results) if name == "frappe" else []
        missed += check_criteo(recipe, options.models) if name == "criteo" else []
    table = pd.DataFrame.from_dict(comparisons, orient="index")
    print(f"Test AUROC\n{table.round(4).to_string()}\nMean lead {table['lead'].mean():+.4f}")
    missed += [f"CatBoost on {name}" for name in table.query("high < 0").index]
    if missed := missed + ["CatBoost on average"] * bool(table["lead"].mean() <= 0):
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
