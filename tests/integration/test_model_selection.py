"""Fixed splits, tuning and the ensemble in one run of the command line."""

import pandas as pd
import pytest
import yaml

import ctrflow
from ctrflow.testing.planted_data import PLANTED_COLUMNS, generate_planted_rows
from ctrflow.tracking.client import MlflowClient
from tests.support.commands import run_ctrflow
from tests.support.report import assert_report_matches_results, parse_table
from tests.support.steps import assert_results_match_predictions, read_results

pytestmark = pytest.mark.slow

ROWS = generate_planted_rows()
RECIPE = {
    "data": {"path": "train.csv", "test_path": "test.csv"},
    "columns": PLANTED_COLUMNS,
    "models": ["fm", "gbdt", "lr", "ensemble"],
    "dims": [4],
    "network": {"gbdt": {"max_trees": 20}},
    "train": {"max_epochs": 3},
    "tune": {"trials": 3},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("selection")
    (inputs := directory / "inputs").mkdir()
    ROWS[:2400].to_csv(inputs / "train.csv", index=False)
    ROWS[2400:].to_csv(inputs / "test.csv", index=False)
    (inputs / "shop.yaml").write_text(yaml.safe_dump(RECIPE))
    process = run_ctrflow(directory, "run", "inputs/shop.yaml", "--out", "out")
    assert (process.returncode, process.stderr) == (0, "")
    assert "still improving when it reached network.gbdt.max_trees=20" in process.stdout
    return directory


def read_predictions(output_directory, variant):
    return pd.read_parquet(output_directory / "predictions" / f"{variant}.parquet")


def test_report_shows_the_limit_the_trials_and_the_members(project):
    assert_results_match_predictions(project / "out")
    assert_report_matches_results(project / "out")
    page = (project / "out/report.html").read_text()
    assert "<code>network.gbdt.max_trees=20</code>" in page
    assert "The test split is test.csv." in page
    assert sorted(row[:2] for row in parse_table(page, "tuning")) == [
        ["fm-d4-s0", "3"],
        ["gbdt-s0", "3"],
    ]
    assert sum(int(row[1][:-1]) for row in parse_table(page, "members")) == pytest.approx(
        100, abs=1
    )


def test_saved_ensemble_scores_the_test_file_as_evaluated(project):
    expected = read_predictions(project / "out", "ensemble-s0").query("split == 'test'")
    assert expected["row"].tolist() == list(range(600))
    actual = ctrflow.load_model(project / "out/models/ensemble-s0").probabilities(ROWS[2400:])
    assert actual == pytest.approx(expected["probability"].to_numpy(), abs=1e-5)


def test_trials_are_nested_under_their_variant_in_mlflow(project):
    runs = MlflowClient(f"sqlite:///{project}/.ctrflow/mlflow.db").search_runs(["1"])
    runs = {run.info.run_name: run for run in runs}
    variant, trials = runs["fm-d4-s0"], [runs[f"fm-d4-s0-trial-{number}"] for number in (1, 2, 3)]
    assert {trial.data.tags["mlflow.parentRunId"] for trial in trials} == {variant.info.run_id}
    assert "train.table_l2" in trials[1].data.params
    best_score = max(trial.data.metrics["val_auroc"] for trial in trials)
    assert variant.data.metrics["val_auroc"] == pytest.approx(best_score, abs=1e-6)
    assert (runs["ensemble-s0"].info.status, runs["ensemble-s0"].data.tags["cached"]) == (
        "FINISHED",
        "false",
    )


def test_tuned_recipe_reproduces_the_best_tuned_variant(project):
    assert run_ctrflow(project, "run", "out/tuned.yaml", "--out", "winner").returncode == 0
    (variant,) = read_results(project / "winner").index
    assert variant == read_results(project / "out").query("model in ('fm', 'gbdt')").index[0]
    assert read_predictions(project / "winner", variant).equals(
        read_predictions(project / "out", variant)
    )


def test_report_step_includes_the_ensemble_of_the_variants_that_did_not_fail(project):
    options = ["--set", "tune.trials=0", "--set", "train.learning_rate=1e30"]
    steps = ["sample", "split", "preprocess", "train", "evaluate", "report"]
    for arguments in (["plan", "inputs/shop.yaml", *options], *([step] for step in steps)):
        process = run_ctrflow(project, "step", *arguments, "--out", "steps", CTRFLOW_HOME="home")
        assert process.returncode == 0, process.stderr
    results = read_results(project / "steps")
    assert set(results.index[results["error"].isna()]) == {"gbdt-s0", "lr-s0", "ensemble-s0"}
    assert (project / "steps/models/ensemble-s0/MLmodel").is_file()
