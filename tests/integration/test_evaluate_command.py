"""Segments in a run, and `ctrflow evaluate` on the models of that run."""

import json
import re

import pandas as pd
import pyarrow as pa
import pytest
import yaml
from sklearn import metrics

import ctrflow
from ctrflow.tracking.client import MlflowClient
from ctrflow.tracking.ui_link import prepare_ui_fragment
from tests.support.ad_log import AD_LOG_COLUMNS, generate_days
from tests.support.commands import run_ctrflow
from tests.support.paths import REPOSITORY
from tests.support.report import (
    assert_report_matches_results,
    extract_text,
    find_element,
    parse_table,
)
from tests.support.steps import read_results

pytestmark = pytest.mark.slow

HISTORY, NEXT_DAY = generate_days(0, 10), generate_days(10, 1)
RECIPE = {
    "columns": AD_LOG_COLUMNS,
    "split": {"by": "time"},
    "models": ["lr", "fm"],
    "dims": [4],
    "train": {"max_epochs": 3},
    "evaluate": {"segments": ["country"]},
}
MODELS = ["out/models/lr-s0", "out/models/fm-d4-s0"]


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ads")
    (directory / "ads.yaml").write_text(yaml.safe_dump(RECIPE))
    NEXT_DAY.to_csv(directory / "next.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for name in ("MLFLOW_TRACKING_URI", "CTRFLOW_HOME"):
            patch.delenv(name, raising=False)
        ctrflow.run("ads.yaml", HISTORY, out="out")
    return directory


@pytest.fixture
def project(trained_project, monkeypatch):
    monkeypatch.chdir(trained_project)
    return trained_project


def read_segments(directory):
    return pd.read_csv(directory / "segments.csv", keep_default_na=False, na_values=[""])


def test_run_breaks_the_test_metrics_down(project):
    assert_report_matches_results(project / "out")
    segments = read_segments(project / "out").query("variant == 'lr-s0'").set_index("segment")
    predictions = pd.read_parquet(project / "out/predictions/lr-s0.parquet")
    rows = HISTORY.join(predictions.set_index("row")[["split", "probability"]])
    test = rows[rows["split"] == "test"]
    is_seen = test["user"].isin(rows.loc[rows["split"].isna(), "user"])
    masks = {"NA": test["country"] == "NA", "'=1+1": test["country"] == "=1+1", "unseen": ~is_seen}
    masks["2026-03-10"] = test["time"].str.startswith("2026-03-10")
    for name, mask in masks.items():
        expected = metrics.roc_auc_score(test["click"][mask], test["probability"][mask])
        assert segments.loc[name, ["rows", "auroc"]].tolist() == pytest.approx(
            [mask.sum(), expected]
        )
    assert segments.groupby("column")["rows"].sum().tolist() == [len(test)] * 3
    assert read_results(project / "out")["gauc"].between(0.55, 1).all()


def test_report_opens_with_the_gain_over_guessing_and_the_dates(project):
    page, best = (project / "out/report.html").read_text(), read_results(project / "out").iloc[0]
    headline = extract_text(find_element(page, "p", "headline"))
    assert f"{best['lift_at_10']:.1f} times" in headline
    assert f"{1 - best['normalized_entropy']:.1%} lower" in headline
    assert "to 2026-03-10; the training rows are of 2026-03-01 to" in headline


def test_changed_segments_retrain_nothing_and_repeated_runs_are_numbered(project):
    options = ["--set", "evaluate.segments=[ad]", "--set", "name=again", "--out", "again"]
    for _ in range(2):
        assert run_ctrflow(project, "run", "out/recipe.yaml", *options).returncode == 0
    assert read_results(project / "again").equals(read_results(project / "out"))
    assert "ad" in set(read_segments(project / "again")["column"])
    client = MlflowClient(f"sqlite:///{project}/.ctrflow/mlflow.db")
    runs = client.search_runs(["1"], "tags.recipe = 'again'")
    assert [run.info.run_name for run in runs] == ["again-2", "again"]
    assert all(run.data.tags["mlflow.source.name"] for run in client.search_runs(["1"]))
    assert re.fullmatch("#/experiments/1/runs.*viewStateShareKey=ctrflow", prepare_ui_fragment())
    view = json.loads(client.get_experiment("1").tags["mlflow.sharedViewState.ctrflow"])
    assert (view["orderByKey"], view["orderByAsc"]) == ("metrics.`val_auroc`", False)
    assert {"metrics.`logloss`", "params.`model`"} <= set(view["selectedColumns"])


def test_command_compares_models_as_scikit_learn_does(project):
    process = run_ctrflow(
        project, "evaluate", *MODELS, "out", "--data", "next.csv", "--out", "next"
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert "Evaluated 1,000 rows of 2026-03-11" in process.stdout
    results = read_results(project / "next")
    assert (len(results), results["verdict"].iloc[0]) == (3, "leader")
    for _, row in results.iterrows():
        scores = ctrflow.load_model(row["source"]).probabilities(NEXT_DAY)
        assert row["auroc"] == pytest.approx(metrics.roc_auc_score(NEXT_DAY["click"], scores))
        assert row["logloss"] == pytest.approx(metrics.log_loss(NEXT_DAY["click"], scores))
    last = results.iloc[-1]
    assert last["auroc_gap"] == pytest.approx(last["auroc"] - results["auroc"].iloc[0])
    assert last["auroc_gap_high"] - last["auroc_gap_low"] < last["auroc_high"] - last["auroc_low"]
    page = (project / "next/report.html").read_text()
    assert [cells[:2] for cells in parse_table(page, "variants")] == [
        [f"{name} {row.source}", row.verdict] for name, row in results.iterrows()
    ]
    client = MlflowClient(f"sqlite:///{project}/.ctrflow/mlflow.db")
    (run,) = client.search_runs(["1"], "attributes.run_name = 'evaluate next.csv'")
    assert (run.info.status, run.data.metrics["auroc"]) == (
        "FINISHED",
        pytest.approx(results["auroc"].max()),
    )


def test_python_takes_frames_and_tables_and_drift_names_the_changed_field(project):
    expected = ctrflow.evaluate(MODELS, NEXT_DAY, out="frame")
    assert ctrflow.evaluate(MODELS, pa.table(NEXT_DAY), out="table").equals(expected)
    ctrflow.evaluate("out", NEXT_DAY.assign(price=100 * NEXT_DAY["price"]), out="cents")
    before, after = (
        pd.read_csv(project / name / "drift.csv").groupby("field")["psi"].max()
        for name in ("frame", "cents")
    )
    assert before["price"] < 0.05 < 1 < after["price"]


def test_training_rows_are_excluded_and_optional_columns_may_be_absent(project):
    rows = pd.concat([HISTORY[:500], NEXT_DAY])[["user", "ad", "price", "click"]]
    with pytest.warns(UserWarning, match="only 1,000 of 1,500 rows are known to be new"):
        actual = ctrflow.evaluate("out", rows, out="mixed")
    assert actual["auroc"].equals(ctrflow.evaluate("out", NEXT_DAY, out="new")["auroc"])


def test_model_saved_by_0_3_0_is_evaluated_with_a_note(project):
    directory = REPOSITORY / "tests/stored/format-1-mlflow/gbdt-s0/model"
    model = ctrflow.load_model(directory)
    rows = pd.DataFrame({name: [1, 2, 3, 4] for name in model.columns.inputs})
    labels = [model.columns.positive or 1, 0] * 2
    with pytest.warns(UserWarning) as caught:
        results = ctrflow.evaluate(
            directory, rows.assign(**{model.columns.label: labels}), out="old"
        )
    assert "cannot tell whether it was trained" in str(caught[0].message)
    assert results["verdict"].tolist() == ["leader"]


@pytest.mark.parametrize(
    ("rows", "output_directory", "message"),
    [
        (NEXT_DAY, "out", "holds a training run"),
        (NEXT_DAY.drop(columns="click"), "bad", "click"),
        (NEXT_DAY.assign(click=0), "bad", "the 1,000 rows to evaluate lack a class"),
        (HISTORY[:500], "bad", "has training rows of .* the 0 rows to evaluate"),
        (NEXT_DAY[:0], "bad", "no labelled rows"),
    ],
    ids=["run directory", "no label", "one class", "training rows", "empty"],
)
def test_invalid_input_is_rejected_and_writes_nothing(project, rows, output_directory, message):
    with pytest.raises(ctrflow.CtrflowError, match=message):
        ctrflow.evaluate("out", rows, out=output_directory)
    assert (project / MODELS[0]).is_dir()
    assert not (project / "bad").exists()


def test_version_is_printed(project):
    assert run_ctrflow(project, "--version").stdout.startswith("ctrflow 0.")
