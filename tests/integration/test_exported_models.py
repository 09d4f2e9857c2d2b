"""Every classifier that a run exports reproduces its evaluation through every interface."""

import json
import re
import shutil
import subprocess
import sys
import urllib.error

import pandas as pd
import pyarrow as pa
import pytest
import yaml

import ctrflow
from ctrflow.errors import InputError
from ctrflow.serving.batch import predict_file
from ctrflow.tasks.classification.models.registry import list_default_models
from ctrflow.tracking.export import mlflow
from tests.support.commands import run_ctrflow
from tests.support.serving import serve_model
from tests.support.shop import COLUMNS, generate_orders, to_records

pytestmark = pytest.mark.slow

ROWS = generate_orders()
# The last rows get unique values, so some held-out rows are unseen in training.
ROWS.loc[1400:, "sku"] = [f"new{number}" for number in range(100)]
ROWS.loc[0, "order"] = "=HYPERLINK(A1)"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A directory in which the Python API has trained every model and registered the best."""
    directory = tmp_path_factory.mktemp("models")
    ROWS.to_csv(directory / "rows.csv", index=False)
    for name in ("uv.lock", "pyproject.toml"):
        (directory / name).write_text("# A user's file, which must not be copied into a model.")
    recipe = {"columns": COLUMNS, "dims": [4], "network": {"hidden": [8], "cin": [4, 4]}}
    (directory / "shop.yaml").write_text(yaml.safe_dump(recipe))
    settings = {"train.max_epochs": 2, "train.keep_negatives": 0.7, "register_as": "shop"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for name in ("MLFLOW_TRACKING_URI", "CTRFLOW_HOME"):
            patch.delenv(name, raising=False)
        results = ctrflow.run("shop.yaml", "rows.csv", out="out", settings=settings)
    assert (set(results["model"]), results.attrs["out"]) == (set(list_default_models()), "out")
    return directory


def read_evaluation(project, model_name=None):
    """Return a model's directory, its held-out raw rows and their evaluated probabilities.

    The default is the best variant.
    """
    results = ctrflow.read_results(project / "out")
    if model_name:
        results = results[results["model"] == model_name]
    variant = results.index[0]
    predictions = pd.read_parquet(project / "out" / "predictions" / f"{variant}.parquet")
    rows = ROWS.iloc[predictions["row"]].drop(columns="clicked")
    return project / "out" / "models" / variant, rows, predictions["probability"].to_numpy()


def approx(values):
    return pytest.approx(values, abs=1e-4)


@pytest.mark.parametrize("model_name", list_default_models())
def test_file_python_and_pyfunc_predictions_match_the_evaluation(project, tmp_path, model_name):
    directory, rows, expected = read_evaluation(project, model_name)
    assert rows["sku"].str.startswith("new").any() and (rows["<script>"] < 0).any()
    input_path, output_path = tmp_path / "rows.csv", tmp_path / "predictions.parquet"
    rows.to_csv(input_path, index=False)
    predict_file(str(directory), str(input_path), None, output_path, (), "utf-8")
    actual, model = pd.read_parquet(output_path), ctrflow.load_model(directory)
    assert actual["probability"].to_numpy() == approx(expected)
    assert actual["prediction"].tolist() == (actual["probability"] >= model.threshold).tolist()
    assert actual["order"].tolist() == rows["order"].tolist()

    pyfunc = mlflow.pyfunc.load_model(str(directory))
    for predictor in (model, pyfunc):
        assert predictor.predict(rows)["probability"].to_numpy() == approx(expected)
        for index in (0, 1, -1):
            single_row = predictor.predict(rows.iloc[[index]])["probability"]
            assert single_row.to_dict() == approx({rows.index[index]: expected[index]})
    assert len(pyfunc.predict(pyfunc.input_example)) == 1


def test_every_input_type_gives_the_same_probabilities(project):
    directory, rows, expected = read_evaluation(project, "deepfm")
    model = ctrflow.load_model(directory)
    for converted_rows in (
        to_records(rows),
        pa.table(rows),
        rows.astype({"customer": float, "country": "category"}),
        rows.astype(object).rename(columns=str.upper).iloc[:, ::-1],
        rows.assign(tags=rows["tags"].str.split("|")),
    ):
        assert model.probabilities(converted_rows) == approx(expected)
    assert [model.probabilities(row)[0] for row in to_records(rows[:40])] == approx(expected[:40])
    assert model.predict(rows[:0]).shape == model.predict([]).shape == (0, 2)
    with pytest.raises(InputError, match="has no column sku"):
        model.predict(rows.drop(columns="sku"))
    with pytest.raises(InputError, match="row 1, column unit price: 'cheap'"):
        model.predict(to_records(rows)[0] | {"unit price": "cheap"})


def test_served_predictions_match_the_evaluation(project, tmp_path):
    directory, rows, expected = read_evaluation(project, "dcnv2")
    records = to_records(rows)
    with serve_model(shutil.copytree(directory, tmp_path / "copy"), tmp_path) as post_request:
        split = json.loads(rows.to_json(orient="split", index=False))
        for body in ({"dataframe_records": records}, {"dataframe_split": split}):
            assert post_request(body) == approx(expected)
        for record, probability in zip(records[:25], expected, strict=False):
            assert post_request({"dataframe_records": [record]}) == approx([probability])
        assert post_request({"inputs": records}) == approx(expected)
        # MLflow parses NA and None in a CSV request as missing.
        mask = rows["country"].isin(["DE", "한국"]).to_numpy()
        assert post_request(rows[mask].to_csv(index=False)) == approx(expected[mask])
        example = json.loads((directory / "serving_input_example.json").read_bytes())
        assert len(post_request(example)) == 1
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post_request({"dataframe_records": [records[0] | {"unit price": "cheap"}]})


PREDICT_WITHOUT_CTRFLOW = """
import json, sys
sys.path[:] = [path for path in sys.path if not path.endswith("src")]
for name in ("kfp", "sklearn", "scipy", "matplotlib", "docker", "typer", "psutil"):
    sys.modules[name] = None
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
assert "ctrflow.zip" in sys.modules["ctrflow"].__file__
print(model.predict(pandas.DataFrame(json.load(sys.stdin)))["probability"].tolist())
"""


def test_model_needs_only_its_requirements_and_contains_no_pickle(project, tmp_path):
    directory, rows, expected = read_evaluation(project, "gbdt")
    output = subprocess.check_output(
        [sys.executable, "-c", PREDICT_WITHOUT_CTRFLOW, directory],
        input=json.dumps(to_records(rows)).encode(),
        cwd=tmp_path,
    )
    assert json.loads(output) == approx(expected)
    suffixes = {path.suffix for path in directory.rglob("*.*") if "__pycache__" not in path.parts}
    assert suffixes == {".json", ".parquet", ".py", ".safetensors", ".txt", ".yaml", ".zip"}


def test_registry_uri_and_run_directory_load_the_best_variant(project, monkeypatch):
    directory, rows, expected = read_evaluation(project)
    monkeypatch.chdir(project)
    for source in ("out", "models:/shop/1", "models:/shop/latest"):
        model = ctrflow.load_model(source)
        assert (model.name, model.probabilities(rows)) == (directory.name, approx(expected))
    with pytest.raises(ctrflow.CtrflowError, match=r"shop.*version=9"):
        ctrflow.load_model("models:/shop/9")


def test_predict_command_preserves_order_and_ids_and_escapes_formulas(project):
    result = run_ctrflow(project, "predict", "out", "rows.csv", "--out", "p.csv", "--keep", "SKU")
    assert (result.returncode, result.stdout[:18]) == (0, "Scored 1,500 rows ")
    actual = pd.read_csv(project / "p.csv", dtype=str)
    assert list(actual) == ["order", "sku", "probability", "prediction"]
    assert actual["order"].tolist() == ["'=HYPERLINK(A1)", *ROWS["order"][1:]]
    assert actual["sku"].tolist() == ROWS["sku"].tolist()


def test_report_escapes_column_names_and_lists_the_tied_variants(project):
    page = (project / "out" / "report.html").read_text()
    assert "<script" not in page
    assert page.count("&lt;script&gt;") > 3
    results = ctrflow.read_results(project / "out")
    tied = re.search(r"Tied with it</b>[^:]*: (.*?)\.\n", page)[1]
    names = results.index[results["verdict"] == "tied"].tolist()
    assert tied == ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)
    others = results[1:]
    expected_differences = others["auroc"] - results["auroc"].iloc[0]
    assert others["auroc_gap"].to_numpy() == pytest.approx(expected_differences)
    includes_zero = (others["auroc_gap_low"] <= 0) & (others["auroc_gap_high"] >= 0)
    assert includes_zero.equals(others["verdict"] == "tied")
