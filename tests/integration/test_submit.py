"""`ctrflow submit`, with the real kfp.Client against a loopback server."""

import json
import sys

import pytest

from ctrflow.cli.app import main
from ctrflow.runners import kfp_client, run_watcher
from ctrflow.tasks.recipe_loader import parse_recipe
from tests.support.commands import run_ctrflow
from tests.support.kfp_server import COOKIE, RUN_ID, TOKEN, KfpHandler
from tests.support.steps import find_free_port, serve_http
from tests.support.workflows import make_node, make_workflow

TRACKING_OPTIONS = ["--set", "cluster.tracking_uri=http://mlflow.mlflow:5000"]


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("CTRFLOW_KFP_TOKEN", TOKEN)
    monkeypatch.setattr(run_watcher, "MAX_POLL_SECONDS", 0)
    monkeypatch.setattr(kfp_client.kfp.Client, "_LOCAL_KFP_CONTEXT", str(tmp_path / "none"))
    with serve_http(KfpHandler) as server:
        server.experiments, server.runs, server.states = [], [], []
        server.version, server.workflow = "2.18.3", {}
        server.options = ["--host", f"{server.url}/pipeline/", "--namespace", "team"]
        server.options += TRACKING_OPTIONS
        yield server


@pytest.fixture
def submit(monkeypatch):
    """Run the command in this process, and return its exit code: 0, or the error message."""

    def run_submit(*options):
        monkeypatch.setattr(sys, "argv", ["ctrflow", "submit", "demo", *map(str, options)])
        with pytest.raises(SystemExit) as raised:
            main()
        return raised.value.code

    return run_submit


def test_submit_sends_the_compiled_pipeline_and_the_recipe(server, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    options = ["--experiment", "ads", "--registry", "registry.example/ml", "--token-file", "token"]
    process = run_ctrflow(tmp_path, "submit", "demo", "--dims", "32", *server.options, *options)
    assert (process.returncode, process.stderr) == (0, "")
    assert f"{server.url}/pipeline/#/runs/details/{RUN_ID}" in process.stdout

    ((experiment,), (run,)) = server.experiments, server.runs
    assert (experiment.display_name, experiment.namespace) == ("ads", "team")
    assert (run.experiment_id, run.display_name) == (experiment.experiment_id, "demo")
    recipe = parse_recipe(run.runtime_config["parameters"]["recipe"])
    assert (recipe.dims, recipe.experiment) == ((32,), "ads")
    tasks = run.pipeline_spec["pipeline_spec"]["components"]["comp-exit-handler-1"]["dag"]["tasks"]
    assert (tasks["plan"]["cachingOptions"], tasks["sample"]["cachingOptions"]) == (
        {},
        {"enableCache": True},
    )
    request_json = json.dumps(run.to_dict())
    assert "registry.example/ml/ctrflow-train-cpu:" in request_json
    assert TOKEN not in request_json + process.stdout


def test_existing_experiment_is_reused(server, submit):
    assert [submit(*server.options) for _ in range(2)] == [0, 0]
    assert (len(server.experiments), len(server.runs)) == (1, 2)


@pytest.mark.parametrize(
    ("states", "exit_code"),
    [
        (["PENDING", "RUNNING", 503, "RUNNING", "SUCCEEDED"], 0),
        (["RUNNING", "FAILED"], f"error: run {RUN_ID} ended in state FAILED"),
        (["RUNNING", "CANCELING", "CANCELED"], f"error: run {RUN_ID} was cancelled"),
    ],
)
def test_wait_exits_according_to_the_terminal_state(server, submit, states, exit_code):
    server.states = list(states)
    assert submit(*server.options, "--wait") == exit_code
    assert server.states == []


@pytest.mark.parametrize("states", [["RUNNING", 404], [503] * 40])
def test_wait_fails_if_polling_fails(server, submit, states):
    server.states = list(states)
    assert submit(*server.options, "--wait").startswith(f"error: cannot poll run {RUN_ID}")


@pytest.mark.parametrize("namespace", [[], ["--namespace", "team"]])
def test_invalid_token_is_reported_without_printing_it(server, tmp_path, namespace):
    options = ["--host", f"{server.url}/pipeline", *TRACKING_OPTIONS, *namespace]
    process = run_ctrflow(tmp_path, "submit", "demo", *options, CTRFLOW_KFP_TOKEN="wrong-token")
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert "returned HTTP 401: check the token" in process.stderr
    assert "wrong-token" not in process.stderr


def test_unreachable_host_gets_one_error_line(tmp_path):
    host = f"http://127.0.0.1:{find_free_port()}"
    process = run_ctrflow(tmp_path, "submit", "demo", "--host", host, *TRACKING_OPTIONS)
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert f"cannot connect to {host}" in process.stderr


def test_server_error_message_is_forwarded(server, submit):
    error = submit("--host", f"{server.url}/pipeline", *TRACKING_OPTIONS)
    assert "400: namespace cannot be empty" in error


def test_local_data_and_store_are_rejected_before_any_request(server, submit, log):
    assert "is on this machine" in submit(*server.options, "--data", log)
    assert "MLflow store is reachable only from this machine" in submit(*server.options[:4])
    assert server.experiments == server.runs == []


def test_wait_prints_each_state_once_and_the_error_of_the_last_attempts(server, submit, capsys):
    server.states = ["RUNNING", "FAILED"]
    server.workflow = make_workflow(
        make_node("sample(0).executor(0)", "Failed", "main: OOMKilled (exit code 137)"),
        make_node("sample(0).executor(1)", "Succeeded"),
        make_node("split-driver(0)", "Error", "pod deleted"),
        make_node("split(0).executor(0)", "Failed", "main: Error (exit code 1): too few rows"),
    )
    assert submit(*server.options, "--wait") == "error: split failed: too few rows"
    assert [line[9:] for line in capsys.readouterr().out.splitlines()[-4:]] == [
        "sample: failed: OOMKilled (exit code 137)",
        "sample (retry 1): finished in 7 s",
        "split-driver: failed: pod deleted",
        "split: failed: too few rows",
    ]


def test_cancelled_run_that_kfp_reports_as_failed_is_recognised(server, submit):
    server.states, server.workflow = ["FAILED"], {"spec": {"activeDeadlineSeconds": 0}}
    assert submit(*server.options, "--wait") == f"error: run {RUN_ID} was cancelled"


@pytest.mark.parametrize(
    ("cron", "expected"),
    [("30 3 * * 1", "0 30 3 * * 1"), ("5 30 3 * * 1", "5 30 3 * * 1"), ("@daily", "@daily")],
)
def test_cron_creates_a_recurring_run_with_a_field_for_seconds(server, submit, cron, expected):
    assert submit(*server.options, "--cron", cron) == 0
    (run,) = server.runs
    assert run.trigger == {"cron_schedule": {"cron": expected}}
    assert (run.max_concurrency, run.no_catchup) == (1, True)


@pytest.mark.parametrize(("version", "has_policy"), [("2.17.0", False), ("unknown", True)])
def test_retry_policy_follows_the_backend_version(server, submit, capsys, version, has_policy):
    server.version = version
    assert submit(*server.options, "--set", "cluster.kfp_version=2.18.0") == 0
    assert ("POLICY_ALWAYS" in json.dumps(server.runs[0].pipeline_spec)) == has_policy
    assert ("warning" in capsys.readouterr().out) != has_policy


def test_cookie_authenticates_without_a_token(server, submit, monkeypatch):
    monkeypatch.delenv("CTRFLOW_KFP_TOKEN")
    assert "returned HTTP 401" in submit(*server.options)
    monkeypatch.setenv("CTRFLOW_KFP_COOKIE", COOKIE)
    assert submit(*server.options) == 0


def test_out_requires_a_reachable_mlflow_server_before_submitting(server, tmp_path):
    variables = {"CTRFLOW_KFP_TOKEN": TOKEN}
    variables["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{find_free_port()}"
    process = run_ctrflow(tmp_path, "submit", "demo", *server.options, "--out", "out", **variables)
    assert (process.returncode, server.runs) == (1, [])
    assert "set MLFLOW_TRACKING_URI" in process.stderr
