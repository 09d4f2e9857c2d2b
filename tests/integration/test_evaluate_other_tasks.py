"""`ctrflow evaluate` and `--register` for a drafted recommender and for skill rankers."""

import pytest

import ctrflow
from ctrflow.tracking.client import MlflowClient
from tests.support.commands import run_ctrflow
from tests.support.events import generate_grouped_events
from tests.support.market import generate_market_tables
from tests.support.paths import REPOSITORY
from tests.support.report import parse_table
from tests.support.steps import read_results

pytestmark = pytest.mark.slow


def run_successfully(directory, *arguments):
    process = run_ctrflow(directory, *arguments)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def assert_worse_model_is_rejected(directory, recipe, data, model_names, metric):
    """Register the better model and then the worse one, and evaluate both on the same data."""
    for name, decision in zip(model_names, ("promoted", "rejected"), strict=True):
        options = ["--data", data, "--models", name, "--register", "shop", "--out", name]
        assert f"Champion {decision}" in run_successfully(directory, "run", recipe, *options)
    client = MlflowClient(f"sqlite:///{directory}/.ctrflow/mlflow.db")
    assert int(client.get_model_version_by_alias("shop", "champion").version) == 1
    tags = client.get_model_version("shop", "2").tags

    models = ["models:/shop/2", "models:/shop@champion"]
    stdout = run_successfully(directory, "evaluate", *models, "--data", data, "--out", "check")
    assert "were used to fit" in stdout
    results = read_results(directory / "check")
    assert results["verdict"].tolist() == ["leader", "worse"]
    assert results["source"].tolist() == models[::-1]
    expected = [float(tags[f"gate.{role}_{metric}"]) for role in ("champion", "challenger")]
    assert results[metric].tolist() == pytest.approx(expected)
    page = (directory / "check/report.html").read_text()
    assert [cells[2] for cells in parse_table(page, "variants")] == [
        f"{value:.4f}" for value in results[metric]
    ]
    (run,) = client.search_runs(["1"], f"attributes.run_name = 'evaluate {data}'")
    assert run.data.metrics[metric] == pytest.approx(results[metric].iloc[0])


def test_drafted_recommender_is_gated_and_evaluated(tmp_path, monkeypatch):
    events = generate_grouped_events()[["user", "item", "time"]]
    events.loc[::5, "item"] %= 3  # With popular items, the baseline beats a constant.
    events = events.drop_duplicates(["user", "item"])
    events.to_csv(tmp_path / "events.csv", index=False)
    options = ["--user", "user", "--item", "item", "--out", "shop.yaml"]
    run_successfully(tmp_path, "init", "events.csv", *options)
    assert_worse_model_is_rejected(
        tmp_path, "shop.yaml", "events.csv", ["ease", "popularity"], "ndcg_at_100"
    )

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("CTRFLOW_HOME", raising=False)
    with pytest.warns(UserWarning, match="were used to fit"):
        results = ctrflow.evaluate(["ease", "popularity"], events, out="frame")
    assert results["ndcg_at_100"].equals(read_results(tmp_path / "check")["ndcg_at_100"])
    classifier = REPOSITORY / "tests/stored/format-1-mlflow/gbdt-s0/model"
    with pytest.raises(ctrflow.CtrflowError, match="the models must have one type"):
        ctrflow.evaluate(["ease", classifier], events, out="mixed")


def test_skill_ranker_is_gated_and_evaluated(tmp_path):
    (tmp_path / "jobs").mkdir()
    for name, table in generate_market_tables(400).items():
        table.to_csv(tmp_path / f"jobs/{name}.csv", index=False)
    assert_worse_model_is_rejected(
        tmp_path, "skills", "jobs", ["gbdt", "gbdt-no-salience"], "auroc"
    )
