"""Compare the default networks with `lr` on data that is small, imbalanced or large.

Usage: python -m benchmarks.defaults DIRECTORY RECIPE [OPTIONS OF ctrflow run]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.runs import read_test_rows, run, sample_auroc
from ctrflow.data.synthetic import generate_click_log
from ctrflow.metrics.classification import ScoredRows
from ctrflow.metrics.intervals import estimate_difference
from ctrflow.tasks.recipe_loader import load_recipe


def compare_with_lr(directory: Path, *arguments: str) -> pd.DataFrame:
    """Return each model's test AUROC minus that of `lr`, with an unadjusted confidence interval."""
    results, table = run(directory, "out", *arguments), {}
    rows = {
        model: read_test_rows(directory / "out", name) for model, name in results.variant.items()
    }
    generated = load_recipe(str(directory / "out" / "recipe.yaml")).data.generated_rows
    truth = generate_click_log(generated)[1][rows["lr"]["row"]] if generated else None
    if truth is not None:
        rows["truth"] = rows["lr"].assign(probability=truth)

    scored = {
        m: ScoredRows(r["label"].to_numpy(), r["probability"].to_numpy()) for m, r in rows.items()
    }
    samples = {model: sample_auroc(each.labels, each.scores) for model, each in scored.items()}
    for model, scored_rows in scored.items():
        difference = estimate_difference(samples[model], samples["lr"], comparison_count=1)
        table[model] = {
            "auroc": samples[model].values[0],
            "logloss": scored_rows.compute_log_loss(),
        }
        table[model] |= {
            "difference": difference.value,
            "low": difference.low,
            "high": difference.high,
        }
        if truth is not None:
            table[model]["distance"] = np.abs(scored_rows.scores - truth).mean()
    return pd.DataFrame(table).T


def main(directory: str, *arguments: str) -> None:
    table = compare_with_lr(Path(directory), *arguments)
    print(table.round(4).to_string())
    if worse := [model for model in table.index[table["high"] < 0] if model != "gbdt"]:
        sys.exit(f"significantly worse than lr: {', '.join(worse)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
