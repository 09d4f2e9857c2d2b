"""The images, Compose and --runner docker, on a real engine. `make test-docker` runs these."""

import json
import os
import signal
import subprocess
import sys
import uuid

import pytest

from ctrflow import load_model
from ctrflow.code_hash import get_image_tag
from ctrflow.data.synthetic import generate_click_log
from tests.support.commands import Command, run_ctrflow
from tests.support.paths import REPOSITORY
from tests.support.steps import assert_same_results, find_free_port, read_results

pytestmark = pytest.mark.docker

DOCKER_DIRECTORY = REPOSITORY / "docker"
STEPS_IMAGE = f"ctrflow-steps:{get_image_tag()}"
SMALL_GRID = "--models fm --dims 4"
SMALL_DEMO = "--set data.generated_rows=6000 --models fm,dcnv2,gbdt,ensemble --dims 4"
INVALID_ROW = "1\tx" + "\t" * 38 + "\n"  # The plan step accepts it; the sample step rejects it.
LIST_RUNS_SCRIPT = """
import json, mlflow, pathlib
client = mlflow.MlflowClient()
runs = client.search_runs([client.get_experiment_by_name("ctrflow").experiment_id])
def list_files(run):
    directory = pathlib.Path(mlflow.artifacts.download_artifacts(run_id=run.info.run_id))
    return {path.name: path.stat().st_size for path in directory.iterdir()}
print(json.dumps([
    {"id": run.info.run_id, "name": run.info.run_name, "status": run.info.status,
     "parent": run.data.tags.get("mlflow.parentRunId"), "auroc": run.data.metrics.get("auroc"),
     "files": list_files(run) if run.info.status == "FINISHED" else {}}
    for run in runs
]))
"""


def run_docker(*arguments, **variables):
    command = ["docker", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


class Compose:
    def __init__(self, directory):
        self.directory = directory
        self.port = find_free_port()
        self.project_name = f"test-{uuid.uuid4().hex[:8]}"
        self.uri = f"http://127.0.0.1:{self.port}"

    def __call__(self, *arguments, **variables):
        variables |= {"FOLDER": str(self.directory), "MLFLOW_PORT": str(self.port)}
        options = ["-p", self.project_name, "-f", DOCKER_DIRECTORY / "compose.yaml"]
        return run_docker("compose", *options, *arguments, **variables)

    def get_runs(self, name):
        """Return the parent run `name` and its children, read through the published port."""
        options = ["--rm", "--network=host", "-e", f"MLFLOW_TRACKING_URI={self.uri}"]
        process = run_docker("run", *options, STEPS_IMAGE, "python", "-c", LIST_RUNS_SCRIPT)
        assert process.returncode == 0, process.stderr
        runs = json.loads(process.stdout)
        parent = next(run for run in runs if run["name"] == name)
        return parent, {run["name"]: run for run in runs if run["parent"] == parent["id"]}


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    compose = Compose(tmp_path_factory.mktemp("compose"))
    if os.getuid() == 0:
        os.chown(compose.directory, 4321, 4321)
    try:
        for arguments in (["build"], ["up", "--wait", "mlflow"]):
            process = compose(*arguments)
            assert process.returncode == 0, process.stdout + process.stderr
        yield compose
    finally:
        compose("down", "--volumes")


@pytest.fixture(scope="module")
def local_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    assert (
        run_ctrflow(directory, "run", "demo", *SMALL_DEMO.split(), "--out", "out").returncode == 0
    )
    return directory / "out"


def assert_logged_after_restart(compose, name, output_directory):
    assert compose("down").returncode == compose("up", "--wait", "mlflow").returncode == 0
    parent, children = compose.get_runs(name)
    assert parent["status"] == "FINISHED"
    assert parent["files"]["report.html"] == (output_directory / "report.html").stat().st_size
    logged_aurocs = {variant_name: child["auroc"] for variant_name, child in children.items()}
    assert logged_aurocs == read_results(output_directory)["auroc"].to_dict()
    assert all(child["files"]["evaluation.png"] > 0 for child in children.values())


def test_compose_matches_local_results_and_writes_as_the_directory_owner(compose, local_run):
    process = compose("up", "--build", OPTIONS=SMALL_DEMO)
    assert process.returncode == 0, process.stdout + process.stderr
    output_directory = compose.directory / "runs" / "compose"
    assert_same_results(local_run, output_directory)
    rows = generate_click_log(50)[0]
    expected = load_model(local_run).probabilities(rows).tolist()
    assert load_model(output_directory).probabilities(rows).tolist() == expected
    owner_uids = {path.stat().st_uid for path in compose.directory.rglob("*")}
    assert owner_uids == {compose.directory.stat().st_uid}
    assert compose("port", "mlflow", "5000").stdout.strip() == f"127.0.0.1:{compose.port}"
    assert_logged_after_restart(compose, "demo", output_directory)


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("demo-recommend", "--set data.generated_rows=8000 --set train.max_epochs=2"),
        ("skills", "--set data.generated_rows=500 --models gbdt,lr"),
    ],
)
def test_compose_runs_the_other_tasks(compose, tmp_path, recipe, options):
    process = compose("up", RECIPE=recipe, OPTIONS=options, OUT=recipe)
    assert process.returncode == 0, process.stdout + process.stderr
    assert run_ctrflow(tmp_path, "run", recipe, *options.split(), "--out", "out").returncode == 0
    assert_same_results(tmp_path / "out", compose.directory / recipe)
    parent, children = compose.get_runs(recipe)
    assert parent["status"] == "FINISHED"
    assert children.keys() == set(read_results(tmp_path / "out").index)


def test_docker_runner_matches_local_results(compose, local_run, tmp_path):
    options = [*SMALL_DEMO.split(), "--runner", "docker", "--set", "name=runner", "--out", "out"]
    process = run_ctrflow(tmp_path, "run", "demo", *options, MLFLOW_TRACKING_URI=compose.uri)
    assert process.returncode == 0, process.stderr
    assert_same_results(local_run, tmp_path / "out")
    assert_logged_after_restart(compose, "runner", tmp_path / "out")


def test_compose_runs_user_data_with_a_user_recipe_and_single_steps(compose, log, tmp_path):
    (data := tmp_path / "my log.tsv").write_bytes(log.read_bytes())
    (compose.directory / "user.yaml").write_text("models: [fm, dnn]\ndims: [4]")
    variables = {"DATA": str(data), "RECIPE": "user.yaml", "OUT": "user"}
    for arguments in ("plan", "sample", "split", "preprocess", "train --variant dnn-d4-s0"):
        process = compose("run", "--rm", *arguments.split(), **variables)
        assert process.returncode == 0, process.stderr
    train_directory = compose.directory / "user" / "steps" / "train"
    assert [path.name for path in train_directory.iterdir()] == ["dnn-d4-s0"]
    assert compose("up", **variables).returncode == 0
    assert set(read_results(compose.directory / "user").index) == {"fm-d4-s0", "dnn-d4-s0"}


def test_failed_container_fails_compose(compose, log, tmp_path):
    (tmp_path / "ragged").write_text(log.read_text() + INVALID_ROW)
    failed_sample = compose(
        "up", DATA=str(tmp_path / "ragged"), OUT="early", OPTIONS="--set name=early"
    )
    assert failed_sample.returncode == 1
    assert "line 3001" in failed_sample.stdout + failed_sample.stderr
    options = "--models cin --dims 4 --set name=late --set train.learning_rate=1e30"
    assert compose("up", DATA=str(log), OUT="late", OPTIONS=options).returncode == 1
    assert [compose.get_runs(name)[0]["status"] for name in ("early", "late")] == ["FAILED"] * 2


def test_failed_container_fails_the_docker_runner(log, tmp_path):
    (tmp_path / "ragged").write_text(log.read_text() + "1\t2\n")
    process = run_ctrflow(tmp_path, "run", "criteo", "--runner", "docker", "--data", "ragged")
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert "line 3001" in process.stderr


@pytest.mark.parametrize("target", ["container", "run"])
def test_stopped_container_fails_the_run_and_is_removed(log, tmp_path, target):
    def list_train_containers(*options):
        filters = ["--filter=label=ctrflow.step=train", f"--filter=volume={tmp_path}/.ctrflow"]
        return run_docker("ps", "--quiet", *options, *filters).stdout.split()

    options = ["--set", "train={max_epochs: 10000, patience: 10000}", *SMALL_GRID.split()]
    command = Command(tmp_path, "run", "criteo", "--runner", "docker", "--data", log, *options)
    command.wait_until(list_train_containers, poll_interval=0.5)
    if target == "container":
        run_docker("kill", *list_train_containers())
        process = command.wait_for_exit()
    else:
        process = command.send_signal(signal.SIGTERM)
    assert process.returncode == (1 if target == "container" else 130)
    is_reported = "fm-d4-s0 failed: the container was killed" in process.stderr
    assert is_reported == (target == "container")
    assert not list_train_containers("--all")


KFP_SCRIPT = """
import atexit, os, sys
from docker.models.containers import ContainerCollection
from docker.types import Mount
from kfp import local
from ctrflow.config.cluster import ClusterConfig
from ctrflow.config.recipe import OptionalSteps
from ctrflow.pipelines.dag import build_cluster_pipeline

# KFP sets auto_remove, and assumes success if the container is removed before it can wait for it.
def run_without_auto_remove(*arguments, run=ContainerCollection.run, **options):
    container = run(*arguments, **options | {"auto_remove": False})
    atexit.register(container.remove, force=True)
    return container

ContainerCollection.run = run_without_auto_remove
recipe, uri, key, data = sys.argv[1:]
mounts, environment = [Mount(data, data, type="bind")], {"CTRFLOW_RUN_KEY": key}
environment["MLFLOW_TRACKING_URI"] = uri  # KFP's local runner has no downward API.
options = {"network_mode": "host", "user": str(os.getuid())}
local.init(local.DockerRunner(environment=environment, mounts=mounts, **options))
cluster = ClusterConfig(tracking_uri=uri)
build_cluster_pipeline("classify", cluster, OptionalSteps(has_ensemble=True))(recipe=recipe)
"""


@pytest.mark.parametrize(("rows", "status"), [("", "FINISHED"), (INVALID_ROW, "FAILED")])
def test_kfp_docker_runner_executes_the_cluster_spec(compose, log, tmp_path, rows, status):
    """If the sample step fails, only the exit task can terminate the MLflow run."""
    (data := tmp_path / "log").write_text(log.read_text() + rows)
    recipe = json.dumps(
        {"name": status, "data": {"path": str(data)}, "models": ["fm", "lr", "ensemble"]}
    )
    command = [sys.executable, "-c", KFP_SCRIPT, recipe, compose.uri, uuid.uuid4().hex, data]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == (1 if rows else 0), process.stdout + process.stderr
    assert ("line 3001" in process.stdout) == bool(rows)
    assert compose.get_runs(status)[0]["status"] == status


def test_images_run_under_any_uid_and_only_training_has_torch():
    options = ["run", "--rm", "--network=none", "--user=54321:54321", "--workdir=/tmp"]
    run = ["ctrflow", "run", "demo", *SMALL_GRID.split(), "--set", "data.generated_rows=2000"]
    process = run_docker(*options, f"ctrflow-train-cpu:{get_image_tag()}", *run)
    assert (process.returncode, process.stderr) == (0, "")
    process = run_docker(*options, STEPS_IMAGE, "python", "-c", "import torch")
    assert "No module named 'torch'" in process.stderr
    wait_for_server = (
        'mlflow server & until python -c "$0" 2>/dev/null; do kill -0 $! || exit 1; sleep 1; done'
    )
    probe = "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"
    mlflow_image = f"ctrflow-mlflow:{get_image_tag()}"
    assert run_docker(*options, mlflow_image, "sh", "-c", wait_for_server, probe).returncode == 0


def test_gpu_override_is_valid(compose):
    process = compose("-f", DOCKER_DIRECTORY / "compose.gpu.yaml", "config", "--format", "json")
    train = json.loads(process.stdout)["services"]["run-train"]
    assert train["build"]["target"] == "train-cuda"
    assert train["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
