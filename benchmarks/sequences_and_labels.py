"""The models for behaviour sequences and for several labels, beside their references.

Usage: python -m benchmarks.sequences_and_labels DATA_DIRECTORY OUTPUT_DIRECTORY [NAME ...]
The names are books, census, funnel and timing; the default is all of them.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

import ctrflow
from benchmarks.public_tables import CENSUS_NUMERIC_COLUMNS, read_census
from benchmarks.runs import CTRFLOW, run, time_command
from tests.support.funnel import FUNNEL_COLUMNS, generate_funnel

BOOKS_COLUMNS = {
    "categorical": ["item", "category"],
    "sequences": {"item_history": "item", "category_history": "category"},
    "group": "user",
}
POOLED_MODELS = ["lr", "gbdt", "fm", "deepfm", "dcnv2"]
CENSUS_MARITAL_COLUMN, CENSUS_TRAIN_ROWS = "c7", 199_523
CENSUS_TARGETS = {"auroc": 0.945, "never_married/auroc": 0.993}
FUNNEL_ROWS, FUNNEL_SEEDS = 100_000, 3
TIMING_ROWS = (36_000, 360_000)


def write_recipe(directory: Path, name: str, **settings: Any) -> str:
    path = directory / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"explain": {"rows": 0}} | settings))
    return str(path)


def measure_books(data: Path, directory: Path) -> bool:
    """`din` must be significantly above every model that averages the history."""
    paths = {"path": "train", "test_path": "test"}
    recipe = write_recipe(
        directory,
        "books",
        data={key: f"{data}/amazon-books/{name}.csv.gz" for key, name in paths.items()},
        columns=BOOKS_COLUMNS,
        split={"by": "group", "ratios": [9, 1, 1]},
        models=["din", *POOLED_MODELS],
    )
    results = run(directory, "books", recipe)
    print(results.filter(regex="^auroc|verdict|train_seconds").round(4).to_string())
    return bool(results.index[0] == "din" and (results["auroc_gap_high"][1:] < 0).all())


def measure_census(data: Path, directory: Path) -> bool:
    """The published training file, with the test file halved into validation and test rows."""
    rows = read_census(data)
    rows["never_married"] = (rows.pop(CENSUS_MARITAL_COLUMN).str.strip() == "Never married") * 1
    rows[:CENSUS_TRAIN_ROWS].to_parquet(directory / "path.parquet")
    held_out = rows[CENSUS_TRAIN_ROWS:].sample(frac=1, random_state=0)
    for index, key in enumerate(("validation_path", "test_path")):
        held_out[index::2].to_parquet(directory / f"{key}.parquet")
    numeric = [f"c{index}" for index in CENSUS_NUMERIC_COLUMNS]
    categorical = list(rows.columns.drop([*numeric, "label", "never_married"]))
    recipe = write_recipe(
        directory,
        "census",
        data={key: f"{key}.parquet" for key in ("path", "validation_path", "test_path")},
        columns={
            "numeric": numeric,
            "categorical": categorical,
            "auxiliary_labels": ["never_married"],
        },
        models=["mmoe"],
    )
    result = run(directory, "census", recipe).iloc[0]
    for name, target in CENSUS_TARGETS.items():
        print(f"mmoe {name}: {result[name]:.4f}, target {target}")
    return all(result[name] >= target for name, target in CENSUS_TARGETS.items())


def measure_funnel(data: Path, directory: Path) -> bool:
    """The error of the conversion rate given a click, on new generated impressions."""
    errors = []
    for seed in range(FUNNEL_SEEDS):
        rows, new_rows = generate_funnel(FUNNEL_ROWS, seed), generate_funnel(FUNNEL_ROWS, seed + 99)
        click_columns = FUNNEL_COLUMNS | {"label": "conversion", "auxiliary_labels": []}
        estimates = {}
        for model, columns, selected in (
            ("esmm", FUNNEL_COLUMNS, rows),
            ("dnn", click_columns, rows[rows["click"] == 1]),
        ):
            name = f"funnel-{model}-{seed}"
            selected.to_parquet(directory / f"{name}.parquet")
            settings = {"data": {"path": f"{name}.parquet"}, "columns": columns, "models": [model]}
            run(directory, name, write_recipe(directory, name, **settings))
            outputs = ctrflow.load_model(directory / name).predict(new_rows)
            estimates[model] = outputs["probability"]
            if model == "esmm":
                estimates[model] = outputs["probability_conversion"] / outputs["probability"]
        differences = pd.DataFrame(estimates).sub(new_rows["conversion_rate"], axis=0)
        errors.append(np.sqrt(np.square(differences).mean()))
    table = pd.DataFrame(errors)
    print(f"RMSE by seed, on generated data (dnn trains on clicks alone):\n{table.round(4)}")
    return bool((table["esmm"] < table["dnn"]).all())


def measure_timing(data: Path, directory: Path) -> bool:
    """Two epochs of each model at two sizes, beside deepfm on the same rows."""
    books = pd.read_csv(data / "amazon-books/train.csv.gz", dtype=str)
    for row_count in TIMING_ROWS:
        for name, rows, columns, models in (
            ("books", books[:row_count], BOOKS_COLUMNS, ["deepfm", "din"]),
            ("funnel", generate_funnel(row_count), FUNNEL_COLUMNS, ["deepfm", "mmoe", "esmm"]),
        ):
            out = directory / f"timing-{name}-{row_count}"
            rows.to_parquet(path := out.with_suffix(".parquet"))
            settings = {"columns": columns, "models": models, "train": {"max_epochs": 2}}
            recipe = write_recipe(directory, out.name, data={"path": str(path)}, **settings)
            seconds, gigabytes = time_command(directory, CTRFLOW, "run", recipe, "--out", out)
            rates = ctrflow.read_results(out).set_index("model")["rows_per_second"].to_dict()
            print(
                f"{name}, {row_count:,} rows: {seconds:.1f} s, {gigabytes:.2f} GB; rows/s {rates}"
            )
    return True


BENCHMARKS = {
    "books": measure_books,
    "census": measure_census,
    "funnel": measure_funnel,
    "timing": measure_timing,
}


def main(data_directory: str, output_directory: str, *names: str) -> None:
    (directory := Path(output_directory).absolute()).mkdir(parents=True, exist_ok=True)
    data = Path(data_directory).absolute()
    if missed := [name for name in names or BENCHMARKS if not BENCHMARKS[name](data, directory)]:
        sys.exit(f"missed the target: {', '.join(missed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
