"""The complete pipeline, through the command line and through KFP's SubprocessRunner."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

import ctrflow
from ctrflow.serving.batch import predict_file
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.tracking.client import MlflowClient
from tests.support.commands import Command, run_ctrflow, run_installed_ctrflow
from tests.support.report import assert_report_matches_results
from tests.support.steps import (
    assert_results_match_predictions,
    assert_same_results,
    read_results,
)

GRID = ["--models", "fm,dnn,deepfm", "--dims", "4", "--set", "train.max_epochs=2"]
VARIANTS = {"fm-d4-s0", "dnn-d4-s0", "deepfm-d4-s0"}
LONG_TRAINING = ["--set", "train={max_epochs: 10000, patience: 10000}", "--dims", "4"]


@pytest.fixture(scope="module")
def project(tmp_path_factory, log):
    """A working directory in which one run has finished."""
    directory = tmp_path_factory.mktemp("my 프로젝트")
    shutil.copy(log, directory / "<b>log.tsv")
    result = run_installed_ctrflow(
        directory, "run", "criteo", "--data", "<b>log.tsv", *GRID, "--out", "first"
    )
    assert (result.returncode, result.stderr) == (0, "")
    (directory / "stdout").write_text(result.stdout)
    return directory


def create_client(project):
    return MlflowClient(f"sqlite:///{project}/.ctrflow/mlflow.db")


def find_runs(project, name):
    """Return the latest parent run named `name`, and its child runs by name."""
    all_runs = create_client(project).search_runs(["1"])
    parent = next((run for run in all_runs if run.info.run_name == name), None)
    parent_id = parent.info.run_id if parent else ""
    children = [run for run in all_runs if run.data.tags.get("mlflow.parentRunId") == parent_id]
    return parent, {run.info.run_name: run for run in children}


def rerun_recipe(project, name, *arguments, **variables):
    options = ["--set", f"name={name}", "--out", name, *arguments]
    return run_ctrflow(project, "run", "first/recipe.yaml", *options, **variables)


def list_cached_steps(result):
    return set(re.findall(r"^ok (\S+) +cached", result.stdout, re.MULTILINE))


def assert_logged(project, name, output_directory):
    mlflow, (parent, children) = create_client(project), find_runs(project, name)
    assert parent.info.status == "FINISHED"
    assert parent.inputs.dataset_inputs[0].dataset.name == "<b>log.tsv"
    files = {file.path for file in mlflow.list_artifacts(parent.info.run_id)}
    assert files == {"report.html", "results.csv", "recipe.yaml", "data.json"}
    assert children.keys() == VARIANTS
    for variant, row in read_results(project / output_directory).iterrows():
        child = children[variant]
        assert child.info.status == "FINISHED"
        assert (child.data.params["model"], child.data.params["embedding_dim"]) == (row.model, "4")
        assert (child.data.metrics["auroc"], child.data.metrics["f1"]) == (row.auroc, row.f1)
        assert child.data.metrics["val_auroc"] == row.val_auroc
        curve = mlflow.get_metric_history(child.info.run_id, "curve/val_auroc")
        assert [point.step for point in curve] == [1, 2]
        assert "evaluation.png" in [file.path for file in mlflow.list_artifacts(child.info.run_id)]
        (model,) = mlflow.get_run(child.info.run_id).outputs.model_outputs
        assert mlflow.get_logged_model(model.model_id).status == "READY"
        assert child.data.tags["verdict"] == row.verdict
        assert (project / output_directory / "models" / variant / "MLmodel").is_file()
    return children


def assert_reevaluated_without_calibration(calibrated_directory, raw_directory):
    calibrated = read_results(calibrated_directory).loc["fm-d4-s0"]
    raw = read_results(raw_directory).loc["fm-d4-s0"]
    timings = ["train_seconds", "rows_per_second"]  # Retraining would measure them again.
    assert raw[timings].equals(calibrated[timings])
    assert raw["logloss"] == pytest.approx(calibrated["raw_logloss"], abs=1e-9)
    assert raw["logloss"] != pytest.approx(calibrated["logloss"], abs=1e-9)


def test_scikit_learn_recomputes_the_results(project):
    assert set(read_results(project / "first").index) == VARIANTS
    assert_results_match_predictions(project / "first")


def test_predictions_refer_to_their_source_rows(project, log):
    rows = pd.read_parquet(project / "first" / "predictions" / "fm-d4-s0.parquet")
    assert list(rows) == ["row", "split", "label", "probability"]
    labels = [int(line[0]) for line in log.read_text().splitlines()]
    assert rows["label"].tolist() == [labels[row] for row in rows["row"]]


def test_run_prints_the_results_table_and_the_paths(project):
    output = (project / "stdout").read_text()
    assert f"{read_results(project / 'first').auroc.iloc[0]:.4f}" in output
    assert "first/report.html" in output


def test_report_is_self_contained_and_escapes_user_text(project):
    page = (project / "first" / "report.html").read_text()
    assert_report_matches_results(project / "first")
    assert all(variant in page for variant in VARIANTS)
    assert "&lt;b&gt;log.tsv" in page
    assert "<b>log.tsv" not in page
    assert not re.findall(r'(?:src|href)="(?!#|data:)', page)


def test_mlflow_has_a_parent_and_its_children(project):
    children = assert_logged(project, "criteo", "first")
    assert {child.data.tags["cached"] for child in children.values()} == {"false"}


def test_repeated_run_is_cached_and_still_logged(project):
    assert (
        list_cached_steps(rerun_recipe(project, "again"))
        == {"sample", "split", "preprocess"} | VARIANTS
    )
    assert read_results(project / "again").equals(read_results(project / "first"))
    children = assert_logged(project, "again", "again")
    assert {child.data.tags["cached"] for child in children.values()} == {"true"}


def test_changed_settings_retrain_only_the_variants_whose_results_they_affect(project):
    settings = ["--set", "network.hidden=[8]", "--set", "train.checkpoint_seconds=1"]
    result = rerun_recipe(project, "setting", *settings)
    assert list_cached_steps(result) == {"sample", "split", "preprocess", "fm-d4-s0"}


def test_disabling_calibration_takes_effect_without_retraining(project, log):
    settings = ["--models", "fm", "--set", "evaluate.calibrate=false"]
    assert rerun_recipe(project, "raw", *settings).returncode == 0
    assert_reevaluated_without_calibration(project / "first", project / "raw")
    predictions = pd.read_parquet(project / "raw" / "predictions" / "fm-d4-s0.parquet")
    predict_file(str(project / "raw"), str(log), None, project / "raw.parquet", (), "utf-8")
    served = pd.read_parquet(project / "raw.parquet")["probability"][predictions["row"]]
    assert served.tolist() == pytest.approx(predictions["probability"].tolist(), abs=1e-5)


def test_changed_file_invalidates_the_cache(project, log):
    path, arguments = project / "edited.tsv", ["--data", "edited.tsv", "--models", "fm"]
    path.write_text(log.read_text())
    assert "fm-d4-s0" in list_cached_steps(rerun_recipe(project, "file", *arguments))
    before = path.stat()
    path.write_text("".join(reversed(log.read_text().splitlines(keepends=True))))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    result = rerun_recipe(project, "file", *arguments)
    assert (result.returncode, list_cached_steps(result)) == (0, set())


@pytest.mark.slow
def test_changed_code_invalidates_the_cache(project, tmp_path):
    shutil.copytree(Path(ctrflow.__file__).parent, tmp_path / "ctrflow")
    with (tmp_path / "ctrflow" / "data" / "sampling.py").open("a") as file:
        file.write("# Edited.\n")
    arguments = [
        "run",
        "first/recipe.yaml",
        "--out",
        "code",
        "--set",
        "name=code",
        "--models",
        "fm",
    ]
    result = run_installed_ctrflow(project, *arguments, PYTHONPATH=str(tmp_path))
    assert (result.returncode, list_cached_steps(result)) == (0, set())
    first, second = (read_results(project / name).loc["fm-d4-s0"] for name in ("first", "code"))
    assert first["logloss"] == pytest.approx(second["logloss"], abs=1e-6)


def test_diverging_variant_does_not_stop_the_others(project):
    # Products of four embeddings overflow at this rate; products of two do not.
    result = rerun_recipe(
        project, "diverged", "--models", "cin,fm", "--set", "train.learning_rate=1e9"
    )
    assert result.returncode == 1
    assert re.match(r"error: cin-d4-s0 failed: the training loss became", result.stderr)
    results = read_results(project / "diverged")
    assert results["auroc"].notna().to_dict() == {"fm-d4-s0": True, "cin-d4-s0": False}
    assert "loss became" in (project / "diverged" / "report.html").read_text()
    parent, children = find_runs(project, "diverged")
    statuses = [run.info.status for run in (parent, children["cin-d4-s0"], children["fm-d4-s0"])]
    assert statuses == ["FAILED", "FAILED", "FINISHED"]


def start_training(project, name, models):
    """Start a run that would take hours, and wait for a learning curve to show in MLflow."""
    options = ["--set", f"name={name}", "--out", name, "--models", models, *LONG_TRAINING]
    process = Command(project, "run", "first/recipe.yaml", *options)
    return process.wait_until(
        lambda: any(run.data.metrics for run in find_runs(project, name)[1].values())
    )


@pytest.mark.parametrize(
    "stop_signal", [signal.SIGINT, signal.SIGTERM], ids=lambda stop_signal: stop_signal.name
)
def test_interrupted_run_terminates_its_workers_and_mlflow_runs(project, stop_signal):
    process = start_training(project, stop_signal.name, "fm,dnn")
    workers = psutil.Process(process.pid).children()
    result = process.send_signal(stop_signal)
    assert (result.returncode, "Traceback" in result.stderr) == (130, False)
    parent, children = find_runs(project, stop_signal.name)
    assert {run.info.status for run in (parent, *children.values())} == {"KILLED"}
    assert not any(worker.is_running() for worker in workers)


def test_killed_variant_is_reported_by_name(project):
    process = start_training(project, "killed", "fm")
    psutil.Process(process.pid).children()[0].kill()
    result = process.wait_for_exit()
    assert result.returncode == 1
    assert "fm-d4-s0 failed: the process was killed" in result.stderr
    assert "fm-d4-s0" in (project / "killed" / "report.html").read_text()
    parent, children = find_runs(project, "killed")
    assert (parent.info.status, children["fm-d4-s0"].info.status) == ("FAILED", "FAILED")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "absent.tsv"], "absent.tsv: no such file"),
        (["--data", "ragged.tsv"], "line 3001: expected 40 fields, found 2"),
        (["--models", "fm,wide"], "unknown model 'wide'"),
        (["--out", "stdout"], "stdout is not a writable directory"),
    ],
)
def test_bad_input_fails_with_one_line_before_training(project, log, arguments, message):
    (project / "ragged.tsv").write_text(log.read_text() + "1\t2\n")
    result = rerun_recipe(project, "bad", *arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr
    assert not (project / "bad").exists()
    parent, children = find_runs(project, "bad")
    assert not children
    assert parent is None or parent.info.status == "FAILED"


def test_unreachable_tracking_server_fails_with_one_line_without_its_password(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://user:secret@127.0.0.1:{closed.getsockname()[1]}"
        result = rerun_recipe(
            project, "down", MLFLOW_TRACKING_URI=uri, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"
        )
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "MLflow at http://127.0.0.1" in result.stderr
    assert "Connection refused" in result.stderr
    assert "secret" not in result.stderr


@pytest.mark.slow
def test_grid_with_seeds_is_plotted_compared_and_logged(project):
    grid = ["--models", "fm", "--seeds", "2", "--set", "grid.train.learning_rate=[1e-4, 1e-2]"]
    assert rerun_recipe(project, "grid", *grid).returncode == 0
    results, page = read_results(project / "grid"), (project / "grid" / "report.html").read_text()
    assert sorted(results["train.learning_rate"]) == [1e-4, 1e-4, 1e-2, 1e-2]
    assert "by train.learning_rate" in page
    assert f"{results.groupby('train.learning_rate')['auroc'].std().iloc[0]:.4f}" in page
    for name, child in find_runs(project, "grid")[1].items():
        assert (
            float(child.data.params["train.learning_rate"]) == results["train.learning_rate"][name]
        )


def test_demo_is_labelled_as_generated(project):
    options = ["--models", "fm", "--dims", "4", "--set", "data.generated_rows=2000"]
    assert "generated rows" in run_ctrflow(project, "run", "demo", *options).stdout
    (page,) = project.glob("runs/demo-*/report.html")
    assert re.search(r"Generated data.*reach an AUROC of 0\.[78]", page.read_text(), re.DOTALL)


@pytest.mark.slow
def test_steps_one_at_a_time_give_the_same_results(project):
    def run_step(*arguments):
        return run_ctrflow(project, "step", *arguments, "--out", "stepped")

    assert run_step("plan", "first/recipe.yaml", "--set", "name=stepped").returncode == 0
    assert "run the step sample first" in run_step("split").stderr
    for name in ("sample", "split", "preprocess"):
        assert run_step(name).returncode == 0
    assert re.findall(r"\S+-d4-s0", run_step("train", "--variant", "fm-d4-s0").stdout) == [
        "fm-d4-s0"
    ]
    assert list_cached_steps(run_step("train")) == {"fm-d4-s0"}
    for name in ("evaluate", "report", "publish"):
        assert run_step(name).returncode == 0
    assert_same_results(project / "first", project / "stepped")
    assert_logged(project, "stepped", "stepped")
    assert "error" not in find_runs(project, "stepped")[0].data.tags

    run_step("plan", "first/recipe.yaml", "--set", "split.seed=1", "--set", "name=replanned")
    stale = run_step("train")
    assert (stale.returncode, "split is out of date" in stale.stderr) == (1, True)


KFP_SCRIPT = """
import shutil, sys
from kfp import local
from ctrflow.config.recipe import OptionalSteps
from ctrflow.pipelines.dag import build_local_pipeline

local.init(local.SubprocessRunner(use_venv=False), enable_caching=True)
pipeline = build_local_pipeline(steps=OptionalSteps(is_sharded=True, has_ensemble=True))
shutil.copytree(pipeline(recipe=sys.argv[1]).output.path, sys.argv[2])
"""


@pytest.mark.slow
def test_kfp_subprocess_runner_gives_the_same_results_and_caches_training(project, log, tmp_path):
    """The pipeline has an ensemble step, which does nothing, as the recipe has no ensemble."""
    lines = log.read_text().splitlines(keepends=True)
    for name, shard_lines in (("day_0", lines[:1000]), ("day_1", lines[1000:])):
        (tmp_path / name).write_text("".join(shard_lines))
    settings = {"data.path": f"{tmp_path}/day_*", "data.shards": 2, "models": ["fm"]}

    def run_with_kfp(output_directory, overrides):
        recipe = load_recipe(str(project / "first" / "recipe.yaml"), (settings | overrides).items())
        command = [sys.executable, "-c", KFP_SCRIPT, recipe.model_dump_json(), output_directory]
        subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})

    run_with_kfp("out", {})
    expected_path, actual_path = (
        out / "predictions" / "fm-d4-s0.parquet" for out in (project / "first", tmp_path / "out")
    )
    assert pd.read_parquet(actual_path).equals(pd.read_parquet(expected_path))
    assert find_runs(tmp_path, "criteo")[1].keys() == {"fm-d4-s0"}

    run_with_kfp("raw", {"evaluate.calibrate": False, "train.checkpoint_seconds": 1})
    assert_reevaluated_without_calibration(tmp_path / "out", tmp_path / "raw")
