"""Fault injection through the command line: signals, corruption, a full disk and outages."""

import gzip
import os
import re
import shutil
import signal
import socket
import sqlite3
import time
from contextlib import closing

import pytest

from ctrflow.artifacts.manifest import is_intact
from ctrflow.runners.workspace import open_workspace
from ctrflow.tracking.client import MlflowClient
from tests.support.commands import Command, run_ctrflow
from tests.support.steps import assert_same_results

pytestmark = pytest.mark.slow

DATA_FILE = "クリック 로그.tsv"
OPTIONS = [
    *("--data", DATA_FILE, "--models", "deepfm", "--dims", "4"),
    *("--set", "train={max_epochs: 3, checkpoint_seconds: 0}", "--set", "explain.rows=0"),
]
STATUS_LINE_NAMES = ["sample", "split", "preprocess", "deepfm-d4-s0", "report"]
CACHED_LINE_COUNTS = {
    "plan": 0,
    "sample": 0,
    "split": 0,
    "preprocess": 1,
    "train": 2,
    "evaluate": 3,
    "report": 3,
    "publish": 4,
}
"""The minimum number of cached status lines in the attempt that is stopped in each step."""
HOME_ENTRIES = {".ctrflow-lock", "cache", "checkpoints", "logs", "mlartifacts", "mlflow.db"}


@pytest.fixture(scope="module")
def reference(tmp_path_factory, log):
    """A working directory in which one run has finished without a fault."""
    directory = tmp_path_factory.mktemp("끝난 実行")
    shutil.copy(log, directory / DATA_FILE)
    assert run_pipeline(directory, "--out", "out").returncode == 0
    return directory


@pytest.fixture
def project(reference, tmp_path):
    """A working directory with the data, an MLflow store and an empty cache."""
    (tmp_path / ".ctrflow").mkdir()
    for name in (DATA_FILE, ".ctrflow/mlflow.db"):
        shutil.copy(reference / name, tmp_path / name)
    return tmp_path


def start_pipeline(directory, *arguments, **keywords):
    return Command(directory, "run", "criteo", *OPTIONS, *arguments, **keywords)


def run_pipeline(directory, *arguments, **keywords):
    return start_pipeline(directory, *arguments, **keywords).wait_for_exit()


def copy_cache(reference, project):
    return shutil.copytree(reference / ".ctrflow" / "cache", project / ".ctrflow" / "cache")


def create_client(project):
    return MlflowClient(f"sqlite:///{project}/.ctrflow/mlflow.db")


def get_run_statuses(project):
    return [run.info.status for run in create_client(project).search_runs(["1"])]


def list_cached_names(process):
    return re.findall(r"^ok (\S+) +cached", process.stdout, re.MULTILINE)


def assert_one_error_line(process, expected_text):
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1), process.stderr
    assert expected_text in process.stderr


def assert_rerun_recovers(project, reference, *arguments):
    process = run_pipeline(project, *arguments, "--out", "out")
    assert (process.returncode, process.stderr) == (0, "")
    assert_same_results(project / "out", reference / "out")
    assert {path.name for path in (project / ".ctrflow").iterdir()} <= HOME_ENTRIES
    assert "RUNNING" not in get_run_statuses(project)
    return process


@pytest.mark.parametrize(
    ("signal_number", "exit_code"),
    [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)],
    ids=["SIGKILL", "SIGINT"],
)
def test_run_stopped_in_each_step_resumes_from_it(project, reference, signal_number, exit_code):
    log_directory = project / ".ctrflow" / "logs"
    for step_name, cached_line_count in CACHED_LINE_COUNTS.items():

        def has_step_started(step_name=step_name):
            return any(log_directory.glob(f"{step_name}-*"))

        shutil.rmtree(log_directory, ignore_errors=True)
        command = start_pipeline(project, "--out", "out")
        command.wait_until(has_step_started, poll_interval=0.0005)
        process = command.send_signal(signal_number)
        assert (process.returncode, process.stderr) == (exit_code, "")
        expected_names = STATUS_LINE_NAMES[:cached_line_count]
        assert list_cached_names(process)[:cached_line_count] == expected_names
    assert list_cached_names(assert_rerun_recovers(project, reference)) == STATUS_LINE_NAMES


def test_training_resumed_after_a_kill_gives_the_same_result(project):
    def start_long_run(output_directory, checkpoint_directory):
        options = ["--set", "train.max_epochs=12", "--set", "train.patience=99"]
        options += ["--out", output_directory]
        return start_pipeline(project, *options, CTRFLOW_CHECKPOINTS=checkpoint_directory)

    def find_checkpoints():
        return list(project.glob("checkpoints/*/trainer"))

    command = start_long_run("killed", "checkpoints")
    command.wait_until(find_checkpoints, poll_interval=0.002)
    command.send_signal(signal.SIGKILL)
    assert find_checkpoints()
    assert start_long_run("resumed", "checkpoints").wait_for_exit().returncode == 0
    assert not find_checkpoints()
    shutil.rmtree(project / ".ctrflow" / "cache")
    assert start_long_run("uninterrupted", "other").wait_for_exit().returncode == 0
    assert_same_results(project / "resumed", project / "uninterrupted")


def test_corrupt_cache_entries_are_recomputed(project, reference):
    cache = copy_cache(reference, project)
    for pattern in ("*/rows/part-*", "*/weights/*.safetensors", "*/saved_model/model/data/*/w*"):
        (path,) = cache.glob(pattern)
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    for pattern, text in (("*/splits/manifest.json", "[]"), ("*/folder/../task.json", "{}")):
        next(cache.glob(pattern)).write_text(text)
    # The data's path is part of the sample step's cache key.
    process = assert_rerun_recovers(project, reference, "--data", reference / DATA_FILE)
    assert list_cached_names(process) == ["preprocess"]


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabularies.parquet", "manifest.json"])
@pytest.mark.parametrize("content", [b"", b"{}"])
def test_corrupt_model_is_rejected(reference, tmp_path, name, content):
    model = shutil.copytree(reference / "out" / "models" / "deepfm-d4-s0", tmp_path / "model")
    (model / "data" / "classifier" / name).write_bytes(content)
    process = run_ctrflow(tmp_path, "predict", model, reference / DATA_FILE, "--out", "scores.csv")
    assert_one_error_line(process, "is corrupt")
    assert not (tmp_path / "scores.csv").exists()


def test_full_disk_gets_one_error_line_and_leaves_no_partial_output(project, reference):
    """A file size limit simulates the full disk."""
    (project / DATA_FILE).write_bytes((reference / DATA_FILE).read_bytes() * 30)
    assert_one_error_line(run_pipeline(project, max_file_bytes=2_000_000), "File too large")
    manifest_paths = project.glob(".ctrflow/cache/*/*/manifest.json")
    assert all(is_intact(path.parent) for path in manifest_paths)
    assert not list(project.glob(".ctrflow/.work-*"))
    shutil.copy(reference / DATA_FILE, project)
    assert_rerun_recovers(project, reference)


def test_truncated_gzip_is_rejected(project):
    compressed = gzip.compress((project / DATA_FILE).read_bytes())
    (project / "truncated.tsv.gz").write_bytes(compressed[:-200])
    process = run_pipeline(project, "--data", "truncated.tsv.gz")
    assert_one_error_line(process, "truncated.tsv.gz: cannot be read")


def test_concurrent_runs_share_a_new_home_directory(reference, tmp_path):
    shutil.copy(reference / DATA_FILE, tmp_path)
    commands = {name: start_pipeline(tmp_path, "--out", name) for name in ("first", "second")}
    for output_name, command in commands.items():
        process = command.wait_for_exit()
        assert (process.returncode, process.stderr) == (0, "")
        assert_same_results(tmp_path / output_name, reference / "out")
    assert get_run_statuses(tmp_path) == ["FINISHED"] * 4


def test_unresponsive_tracking_server_times_out(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"http://127.0.0.1:{server.getsockname()[1]}"
        process = run_pipeline(project, MLFLOW_TRACKING_URI=uri, MLFLOW_HTTP_REQUEST_TIMEOUT="1")
    assert_one_error_line(process, f"MLflow at {uri}: timed out")


def test_run_survives_an_mlflow_outage_and_is_logged_by_a_rerun(project, reference):
    def execute_sql(statement):
        with closing(sqlite3.connect(project / ".ctrflow" / "mlflow.db")) as database:
            database.execute(statement)

    # The store accepts the plan step's writes, then fails from the first metric.
    for index, event in enumerate(("insert on metrics", "update on runs")):
        execute_sql(f"create trigger t{index} before {event} begin select raise(fail, 'down'); end")
    assert_one_error_line(run_pipeline(project, "--out", "out"), "rerunning the command logs them")
    assert_same_results(project / "out", reference / "out")
    assert "RUNNING" in get_run_statuses(project)
    execute_sql("drop trigger t0")
    execute_sql("drop trigger t1")
    assert list_cached_names(assert_rerun_recovers(project, reference)) == STATUS_LINE_NAMES
    assert get_run_statuses(project)[:2] == ["FINISHED"] * 2


def test_data_modified_after_the_plan_step_is_rejected(project):
    assert run_ctrflow(project, "step", "plan", "criteo", *OPTIONS).returncode == 0
    (project / DATA_FILE).write_bytes((project / DATA_FILE).read_bytes()[:-50])
    process = run_ctrflow(project, "step", "sample")
    assert_one_error_line(process, "changed while it was being read")


def test_deleted_experiment_is_named_in_the_error(project):
    create_client(project).delete_experiment("1")
    assert_one_error_line(run_pipeline(project), "'ctrflow' is deleted: restore it")


def test_prune_preserves_recent_entries_and_user_files(project, reference):
    cache = copy_cache(reference, project)
    old_entry, *recent_entries = cache.iterdir()
    os.utime(old_entry, (0, time.time() - 3 * 24 * 3600))
    (cache / "notes.txt").write_text("user content")
    assert re.search(r"cache +\d\.\d MB  6 entries", run_ctrflow(project, "cache").stdout)
    assert "Pruned 1 entries" in run_ctrflow(project, "cache", "--prune", "--days", "2").stdout
    assert set(cache.iterdir()) == {*recent_entries, cache / "notes.txt"}
    with open_workspace(project / ".ctrflow"):
        assert_one_error_line(run_ctrflow(project, "cache", "--prune"), "a run is using")
    run_ctrflow(project, "cache", "--prune")
    assert list(cache.iterdir()) == [cache / "notes.txt"]
    assert get_run_statuses(project) == ["FINISHED"] * 2
