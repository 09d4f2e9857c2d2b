"""Drive a real Kubeflow Pipelines cluster with `ctrflow submit` and kubectl."""

import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import kfp
import pytest
import yaml
from mlflow import MlflowClient

from ctrflow.data.io.remote import resolve_filesystem
from tests.support.commands import Command, run_ctrflow

TIMEOUT_SECONDS = 900
POLL_SECONDS = 2
TRAIN_CPUS = 1


def get_namespace():
    return os.environ.get("NAMESPACE", "kubeflow")


def run_kubectl(*arguments, check=True, stdin=None):
    command = ["kubectl", "--namespace", get_namespace(), *map(str, arguments)]
    process = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert not (check and process.returncode), process.stderr
    return process.stdout


def wait_until(get_value):
    """Return the first truthy result of `get_value`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        if time.monotonic() > deadline:
            pytest.fail(f"the condition was still false after {TIMEOUT_SECONDS} s")
        time.sleep(POLL_SECONDS)
    return value


@dataclass
class Pod:
    manifest: dict

    @property
    def name(self):
        return self.manifest["metadata"]["name"]

    @property
    def container(self):
        return next(item for item in self.manifest["spec"]["containers"] if item["name"] == "main")

    @property
    def step_name(self):
        """None for KFP's driver pods."""
        arguments = self.container.get("args", [])
        return dict(pairwise(arguments)).get("--function_to_execute")

    @property
    def inputs(self):
        command = self.container["command"]
        return json.loads(command[command.index("--executor_input") + 1])["inputs"]

    @property
    def state(self):
        statuses = self.manifest["status"].get("containerStatuses", [])
        return next((status["state"] for status in statuses if status["name"] == "main"), {})

    def read_log(self):
        return run_kubectl("logs", self.name, "--container", "main", check=False)

    def exhaust_memory(self):
        """Fill /dev/shm, which counts towards the memory limit, until the kernel kills training."""
        fill = "cat /dev/zero > /dev/shm/filler"
        run_kubectl("exec", self.name, "--container", "main", "--", "sh", "-c", fill, check=False)


@dataclass
class Cluster:
    """A backend, with the MLflow server, secret and bucket prefix of one test session."""

    name: str
    """The name of the session's Kubernetes objects and of its experiment."""
    tracking_uri: str
    """The URL of the port that is forwarded to the session's MLflow server."""
    secret_keys: list[str]

    @property
    def bucket_url(self):
        return f"{os.environ['BUCKET'].rstrip('/')}/{self.name}"

    @property
    def mlflow(self):
        return MlflowClient(self.tracking_uri)

    @property
    def api(self):
        return kfp.Client(
            os.environ["KFP_HOST"],
            namespace=get_namespace(),
            existing_token=os.environ.get("CTRFLOW_KFP_TOKEN"),
            cookies=os.environ.get("CTRFLOW_KFP_COOKIE"),
        )

    def upload_file(self, name, content):
        filesystem, path = resolve_filesystem(f"{self.bucket_url}/{name}")
        with filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(content)
        return f"{self.bucket_url}/{name}"

    def start_submit(self, directory, recipe, *options, **cluster_settings):
        """Start `ctrflow submit` in `directory`, with the session's `cluster` section."""
        section = {
            "registry": os.environ["REGISTRY"],
            "tracking_uri": f"http://{self.name}:5000",
            "storage_secret": {"name": self.name, "keys": self.secret_keys},
            "resources": {"train": {"cpu": TRAIN_CPUS}},
        } | cluster_settings
        arguments = ["--host", os.environ["KFP_HOST"], "--experiment", self.name]
        arguments += ["--namespace", get_namespace(), "--set", f"cluster={json.dumps(section)}"]
        variables = {name: value for name, value in os.environ.items() if "CTRFLOW_KFP" in name}
        variables["MLFLOW_TRACKING_URI"] = self.tracking_uri
        return Command(directory, "submit", recipe, *arguments, *options, **variables)

    def start_run(self, directory, recipe, *options, **cluster_settings):
        """Submit with `--wait --out cluster`, and return once the run has an id."""
        options = (*options, "--wait", "--out", "cluster")
        command = self.start_submit(directory, recipe, *options, **cluster_settings)
        stdout_path = Path(command.output_directory.name, "stdout")

        def find_run_id():
            return stdout_path.exists() and re.search(
                r"runs/details/(\S+)", stdout_path.read_text()
            )

        command.wait_until(find_run_id)
        return ClusterRun(self, find_run_id()[1], command)

    def complete_run(self, directory, recipe, *options, **cluster_settings):
        run = self.start_run(directory, recipe, *options, **cluster_settings)
        run.require_success()
        return run


@dataclass
class ClusterRun:
    cluster: Cluster
    run_id: str
    command: Command | None = None

    def require_success(self):
        process = self.command.wait_for_exit()
        assert (process.returncode, process.stderr) == (0, ""), process.stdout
        self.stdout = process.stdout

    def list_pods(self, step_name=None):
        """Return the pods of `step_name`, or of all steps, oldest first."""
        listing = run_kubectl("get", "pods", "-l", f"pipeline/runid={self.run_id}", "-o", "json")
        manifests = json.loads(listing)["items"]
        manifests.sort(key=lambda manifest: manifest["metadata"]["creationTimestamp"])
        pods = [pod for pod in map(Pod, manifests) if pod.step_name]
        return [pod for pod in pods if step_name in (None, pod.step_name)]

    def list_executed_steps(self):
        return sorted(pod.step_name for pod in self.list_pods())

    def wait_for_training(self, log_pattern):
        """Return a running train pod whose log matches `log_pattern`."""

        def find_pod():
            assert self.command.process.is_alive(), self.command.wait_for_exit()
            pods = [pod for pod in self.list_pods("train") if "running" in pod.state]
            return next((pod for pod in pods if re.search(log_pattern, pod.read_log())), None)

        return wait_until(find_pod)

    def get_mlflow_runs(self):
        """Return the parent run, and its children by name."""
        client = self.cluster.mlflow
        experiment_ids = [client.get_experiment_by_name(self.cluster.name).experiment_id]
        (parent,) = client.search_runs(experiment_ids, f"tags.`ctrflow.run_key` = '{self.run_id}'")
        query = f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'"
        children = client.search_runs(experiment_ids, query)
        assert len({child.info.run_name for child in children}) == len(children)
        return parent, {child.info.run_name: child for child in children}

    def get_statuses(self):
        parent, children = self.get_mlflow_runs()
        return parent.info.status, {name: run.info.status for name, run in children.items()}


def write_recipe(directory, **settings):
    (directory / "test.yaml").write_text(yaml.safe_dump(settings))
    return "test.yaml"


def run_locally(directory, recipe, *options):
    process = run_ctrflow(directory, "run", recipe, *options, "--out", "local")
    assert process.returncode == 0, process.stderr
