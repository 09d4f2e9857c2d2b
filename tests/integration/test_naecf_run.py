"""NAECF's gain in a run whose `deepconn` variant is its baseline."""

import pytest
from mlflow import MlflowClient

from tests.support.commands import run_ctrflow
from tests.support.steps import read_results

SETTINGS = ["--set", "data.generated_rows=3000", "--set", "train.max_epochs=1"]
GAIN_COLUMNS = ["gain", "gain_low", "gain_high"]


@pytest.mark.slow
def test_gain_reaches_the_results_the_report_and_mlflow_with_or_without_deepconn(tmp_path):
    tracking_uri = f"sqlite:///{tmp_path}/mlflow.db"
    gains = []
    for models in ("naecf", "naecf,deepconn"):
        command = ["run", "demo-reviews", *SETTINGS, "--models", models, "--out", "out"]
        process = run_ctrflow(tmp_path, *command, MLFLOW_TRACKING_URI=tracking_uri)
        assert (process.returncode, process.stderr) == (0, "")
        assert "Gain from the reconstruction loss" in (tmp_path / "out/report.html").read_text()
        gains.append(read_results(tmp_path / "out").loc["naecf-d16-s0", GAIN_COLUMNS].tolist())
    assert gains[0] == gains[1]

    client = MlflowClient(tracking_uri)
    runs = client.search_runs(["1"], "attributes.run_name = 'naecf-d16-s0'")
    assert len(runs) == 2
    for run in runs:
        assert [run.data.metrics[name] for name in GAIN_COLUMNS] == pytest.approx(gains[0])
    assert len(client.search_logged_models(["1"], "metrics.gain > -100")) == 2
