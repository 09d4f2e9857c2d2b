"""Exported models, in ONNX Runtime under the interpreter that CTRFLOW_ONNX_PYTHON names."""

import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml

import ctrflow
from ctrflow.errors import InputError
from ctrflow.tasks.classification.models.registry import MODELS
from ctrflow.tasks.classification.onnx_export.model import write_onnx_model
from tests.support.commands import run_ctrflow
from tests.support.paths import REPOSITORY
from tests.support.steps import read_results

pytestmark = pytest.mark.onnx

COLUMNS = {
    "numeric": ["price", "size"],
    "categorical": ["country", "zip", "is_new", "token", "sku", "brand"],
    "multi_valued": ["tags", "genres"],
    "sequences": {"viewed": "sku"},
    "auxiliary_labels": ["bought"],
    "joins": [{"file": "items.csv", "key": "sku", "columns": ["size", "brand", "genres"]}],
}
EDGE_CASES = {
    "price": [np.nan, -3.5, 0, 1e30],
    "country": ["", " us ", "DE", "xx"],
    "zip": ["501", "00501", "7.0", "null"],
    "is_new": ["TRUE", "0", "yes", "N/A"],
    "token": ["aB", "Ab", "ab", "NULL"],
    "sku": ["s1", "S2", "unknown", ""],
    "tags": ["", "|", " Red | new ||blue", "unseen|red|red"],
    "viewed": ["", "S3", " s1 |unknown||S2", "|".join(f"S{n * n % 23}" for n in range(130))],
}


def generate_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    skus, zips, countries = (rng.integers(count, size=row_count) for count in (25, 12, 3))
    prices = rng.lognormal(size=row_count)
    cell_effects = np.random.default_rng(0).normal(size=(25, 12))
    logits = 2 * cell_effects[skus, zips] + np.log(prices) + countries - 1
    labels = (rng.random(row_count) < 1 / (1 + np.exp(-logits))).astype(int)
    return pd.DataFrame(
        {
            "label": labels,
            "price": np.where(rng.random(row_count) < 0.1, np.nan, prices.round(2)),
            "country": np.array(["US", "NA", "DE"])[countries],
            "zip": [f"{500 + value:05}" for value in zips],
            "is_new": rng.choice(["true", "false", ""], row_count),
            "token": [
                f"rare{n}" if n > 900 else ["aB", "Ab"][n % 2]
                for n in rng.integers(930, size=row_count)
            ],
            "sku": [f"S{value}" for value in skus],
            "tags": [
                "|".join(rng.choice(["red", "blue", "new"], n))
                for n in rng.integers(4, size=row_count)
            ],
            "viewed": [
                "|".join(f"S{value}" for value in rng.integers(30, size=n))
                for n in rng.integers(6, size=row_count)
            ],
            "bought": labels * (rng.random(row_count) < prices / 3),
        }
    )


def train_models(directory, rows, columns, models, **settings):
    rows.to_csv(directory / "rows.csv", index=False)
    recipe = {"columns": columns, "models": models, "dims": [4], "explain": {"rows": 0}}
    recipe |= {"data": {"path": "rows.csv"}, "train": {"max_epochs": 2, "batch_size": 256}}
    (directory / "test.yaml").write_text(yaml.safe_dump(recipe | settings))
    process = run_ctrflow(directory, "run", "test.yaml", "--out", "out")
    assert process.returncode == 0, process.stderr
    return {
        row.model: directory / "out/models" / name
        for name, row in read_results(directory / "out").iterrows()
    }


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory):
    directory = tmp_path_factory.mktemp("onnx")
    items = [(f"S{n}", n / 2 if n % 7 else None, f"b{n % 4}", "a|b|c"[: n % 6]) for n in range(22)]
    pd.DataFrame(items, columns=["sku", "size", "brand", "genres"]).to_csv(
        directory / "items.csv", index=False
    )
    network = {"hidden": [8], "cin": [4, 4, 4, 4], "gbdt": {"max_trees": 30}}
    return train_models(
        directory, generate_rows(3000, 0), COLUMNS, list(MODELS.builtins), network=network
    )


def assert_export_matches_predict(model, rows, output_directory, onnx_rows=None):
    path = write_onnx_model(model, output_directory)
    worker = REPOSITORY / "tests/support/onnx_worker.py"
    process = subprocess.run(
        [os.environ["CTRFLOW_ONNX_PYTHON"], "-I", worker, path],
        input=json.dumps((rows if onnx_rows is None else onnx_rows).to_dict("list")),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    actual, expected = json.loads(process.stdout), model.probabilities(rows)
    assert actual["probability"] == pytest.approx(expected, abs=1e-5)
    assert actual["single"] == pytest.approx(expected, abs=1e-5)
    assert actual["prediction"] == [
        int(value >= model.threshold) for value in actual["probability"]
    ]
    for name in actual.keys() - {"probability", "single", "prediction"}:
        assert actual[name] == pytest.approx(model.predict(rows)[name].to_numpy(), abs=1e-5)
    assert os.fsencode(REPOSITORY) not in path.read_bytes()
    return actual


@pytest.mark.parametrize("model_name", MODELS.builtins)
def test_export_matches_predict_on_new_missing_and_unseen_values(
    model_directories, tmp_path, model_name
):
    model = ctrflow.load_model(model_directories[model_name])
    assert model_name != "gbdt" or model.classifier.labels[0].crosses
    rows = pd.concat([generate_rows(100, 1).drop(columns="label"), pd.DataFrame(EDGE_CASES)])
    assert "probability_bought" in assert_export_matches_predict(model, rows, tmp_path)


@pytest.mark.parametrize(
    "columns",
    [{"numeric": ["price"]}, {"categorical": ["country"]}],
    ids=["numeric", "categorical"],
)
def test_single_field_and_the_study_s_layers_are_exported(tmp_path, columns):
    network = {"numeric": "linear", "cin": [4, 4], "cin_normalised": True, "layer_norm": True}
    directories = train_models(
        tmp_path, generate_rows(500, 0), columns, ["xdnn", "gbdt"], network=network
    )
    for directory in directories.values():
        assert_export_matches_predict(
            ctrflow.load_model(directory), pd.DataFrame(EDGE_CASES), tmp_path
        )


def test_model_saved_by_0_3_0_is_exported(tmp_path):
    directory = REPOSITORY / "tests/stored/format-1-mlflow/gbdt-s0/model"
    model, example = (
        ctrflow.load_model(directory),
        json.loads((directory / "input_example.json").read_text()),
    )
    assert_export_matches_predict(
        model, pd.DataFrame(example["data"], columns=example["columns"]), tmp_path
    )


def test_command_replaces_only_a_file_that_ctrflow_wrote(model_directories, tmp_path):
    command = ["export", model_directories["fm"], "--format", "onnx", "--out", "onnx"]
    write_onnx_model(ctrflow.load_model(model_directories["lr"]), tmp_path / "onnx")
    process = run_ctrflow(tmp_path, *command)
    assert (process.returncode, process.stdout, process.stderr) == (
        0,
        "Exported fm-d4-s0: onnx/model.onnx\n",
        "",
    )
    (tmp_path / "onnx/model.onnx").write_text("a user's file")
    assert "was not written by ctrflow" in run_ctrflow(tmp_path, *command).stderr


def test_hashed_categories_are_rejected(tmp_path):
    settings = {"preprocess": {"hash_buckets": 8}}
    directories = train_models(
        tmp_path, generate_rows(500, 0), {"categorical": ["country"]}, ["lr"], **settings
    )
    with pytest.raises(InputError, match="hash_buckets=8, and ONNX cannot hash strings"):
        write_onnx_model(ctrflow.load_model(directories["lr"]), tmp_path)
