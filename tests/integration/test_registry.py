"""Registering a model, and loading it from the registry."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import yaml

import ctrflow
from ctrflow.tracking.client import MlflowClient
from ctrflow.tracking.export import mlflow
from tests.support import commands

WARNING = "not significantly better than a constant prediction"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two runs with --register. In `drift`, the feature's effect is reversed in the test split."""
    directory, rng = tmp_path_factory.mktemp("registry"), np.random.default_rng(0)
    prices = rng.normal(size=600)
    labels = prices + rng.normal(size=600) > 0
    recipe = {"columns": {"numeric": ["price"]}, "split": {"by": "time"}, "models": ["lr"]}
    recipe["refit"] = False
    (directory / "clicks.yaml").write_text(yaml.safe_dump(recipe))
    for name, is_flipped in (("signal", False), ("drift", np.arange(600) >= 480)):
        rows = pd.DataFrame({"price": prices, "label": labels ^ is_flipped})
        rows.to_csv(directory / f"{name}.csv", index=False)
        options = ["--data", f"{name}.csv", "--out", name, "--register", name]
        process = commands.run_ctrflow(directory, "run", "clicks.yaml", *options)
        assert (process.returncode, process.stderr) == (0, "")
        (directory / name / "stdout").write_text(process.stdout)
    return directory


def get_tracking_uri(project):
    return f"sqlite:///{project}/.ctrflow/mlflow.db"


def test_variant_no_better_than_a_constant_is_reported_first_and_not_registered(project):
    stdout, page = ((project / "drift" / name).read_text() for name in ("stdout", "report.html"))
    assert stdout.index(WARNING) < stdout.index("leader") < stdout.index("not registered")
    assert page.index(WARNING) < page.index("ranks first by validation")
    assert ctrflow.read_results(project / "drift")["beats_constant"].tolist() == [False]
    models = MlflowClient(get_tracking_uri(project)).search_registered_models()
    assert [model.name for model in models] == ["signal"]
    assert WARNING not in (project / "signal" / "stdout").read_text()
    assert WARNING not in (project / "signal" / "report.html").read_text()


def test_saved_recipes_do_not_register(project):
    paths = [path for path in project.rglob("recipe.yaml") if "cache" not in path.parts]
    assert len(paths) == 4  # Two per run: in its output directory, and in MLflow.
    assert {yaml.safe_load(path.read_text())["register_as"] for path in paths} == {None}


def get_process_state():
    levels = [logging.getLogger(name).level for name in ("mlflow", "mlflow.store.db.utils")]
    return dict(os.environ), mlflow.get_tracking_uri(), mlflow.get_registry_uri(), levels


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "CTRFLOW_HOME"])
def test_load_model_does_not_change_process_state(project, tmp_path, monkeypatch, variable):
    client = MlflowClient(get_tracking_uri(project))
    client.set_registered_model_alias("signal", "champion", "1")
    version = client.get_model_version("signal", "1")
    model_id = client.get_run(version.run_id).outputs.model_outputs[0].model_id
    uris = ["models:/signal/1", "models:/signal/latest", "models:/signal@champion"]
    uris += ["models:/signal/None/"]  # The latest version in the stage None.
    uris += [f"models:/{model_id}", f"runs:/{version.run_id}/model"]
    values = {"MLFLOW_TRACKING_URI": client.tracking_uri, "CTRFLOW_HOME": project / ".ctrflow"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, str(values[variable]))
    expected = get_process_state()
    with ThreadPoolExecutor(2) as executor:
        assert {model.name for model in executor.map(ctrflow.load_model, uris)} == {"lr-s0"}
    with pytest.raises(ctrflow.CtrflowError, match="drift"):
        ctrflow.load_model("models:/drift/1")
    with pytest.raises(ctrflow.CtrflowError, match="'signal' has no version 'Production'"):
        ctrflow.load_model("models:/signal/Production")
    with pytest.raises(ctrflow.CtrflowError, match="invalid model URI"):
        ctrflow.load_model("models:/signal/1/data")
    assert get_process_state() == expected
    assert not list(tmp_path.iterdir())


def test_served_model_names_the_invalid_column_and_value(project):
    from mlflow.pyfunc.scoring_server import invocations

    model = mlflow.pyfunc.load_model(project / "signal" / "models" / "lr-s0")
    body = '{"dataframe_records": [{"price": 1}, {"price": "cheap"}]}'
    with pytest.raises(mlflow.MlflowException) as raised:
        invocations(body, "application/json", model, model.metadata.get_input_schema())
    assert raised.value.get_http_status_code() == 400
    assert "row 2, column price: 'cheap'" in raised.value.serialize_as_json()


def test_logged_model_has_parameters_metrics_and_its_size(project):
    client = MlflowClient(get_tracking_uri(project))
    run = client.get_run(client.get_model_version("signal", "1").run_id)
    model = client.get_logged_model(run.outputs.model_outputs[0].model_id)
    metrics = {metric.key: metric.value for metric in model.metrics}
    assert model.params["model"] == "lr"
    assert metrics["auroc"] == pytest.approx(
        ctrflow.read_results(project / "signal")["auroc"].item()
    )
    directory = project / "signal/models/lr-s0"
    byte_count = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    recorded_count = yaml.safe_load((directory / "MLmodel").read_text())["model_size_bytes"]
    assert recorded_count == pytest.approx(byte_count, abs=10)
