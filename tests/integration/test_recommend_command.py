"""`ctrflow run` on a recommendation recipe, followed by `ctrflow recommend`."""

import pandas as pd
import pytest

import ctrflow
from ctrflow.testing.event_pipeline import generate_browsing_log
from ctrflow.tracking.client import MlflowClient
from tests.support.commands import run_ctrflow
from tests.support.report import assert_report_matches_results


def test_run_writes_report_logs_metrics_and_saves_a_model_that_recommends(tmp_path):
    events = generate_browsing_log(16_000)[:3000]
    events.rename(columns={"item": "<i>"}).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "shop.yaml").write_text("columns: {user: user, item: <i>}\ndata: {path: log.csv}")
    process = run_ctrflow(tmp_path, "run", "shop.yaml", "--out", "out", "--register", "shop")
    assert (process.returncode, process.stderr) == (0, "")

    results = ctrflow.read_results(tmp_path / "out")
    assert list(results.index) == ["ease-s0", "popularity-s0"]
    assert_report_matches_results(tmp_path / "out")
    report = (tmp_path / "out/report.html").read_text()
    assert f"{results['ndcg_at_100'].iloc[0]:.4f}" in report
    assert "mainstream" in report
    assert "<i>" not in report

    runs = MlflowClient(f"sqlite:///{tmp_path}/.ctrflow/mlflow.db").search_runs(["1"])
    logged = {run.info.run_name: run.data.metrics["recall_at_20"] for run in runs}
    assert logged == pytest.approx(results["recall_at_20"].to_dict() | {"shop": logged["ease-s0"]})

    process = run_ctrflow(tmp_path, "recommend", "out", "log.csv", "--k", "2", "--out", "top.csv")
    assert process.returncode == 0, process.stderr
    assert len(pd.read_csv(tmp_path / "top.csv")) == 2 * events["user"].nunique()
