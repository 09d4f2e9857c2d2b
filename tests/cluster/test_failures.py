"""Killed pods, failed variants, cancellation and a missing GPU, on a real cluster."""

import json
import uuid

import pytest

from tests.support.cluster import TRAIN_CPUS, run_kubectl, run_locally, wait_until, write_recipe
from tests.support.steps import read_results

pytestmark = pytest.mark.cluster

SLOW_TRAINING = {"batch_size": 64, "max_epochs": 12, "patience": 100, "checkpoint_seconds": 0}
"""About a minute of training, so that a test has time to interrupt it."""
MEMORY_LIMIT = {
    "resources": {"train": {"cpu": TRAIN_CPUS, "memory": "2Gi"}},
    "shared_memory": "4Gi",
}
FAKE_GPU = "ctrflow.test/gpu"


def write_slow_recipe(directory, models):
    # A new seed keeps the results of earlier sessions in KFP's cache from being used.
    train = SLOW_TRAINING | {"seed": uuid.uuid4().int % 10_000}
    data = {"generated_rows": 80_000}
    recipe = write_recipe(directory, data=data, models=models, dims=[4], train=train)
    return recipe, f"fm-d4-s{train['seed']}", f"lr-s{train['seed']}"


def test_deleted_and_oom_killed_pods_resume_from_the_checkpoint(cluster, tmp_path):
    recipe, name, _ = write_slow_recipe(tmp_path, ["fm"])
    checkpoints = f"{cluster.bucket_url}/checkpoints"
    run = cluster.start_run(tmp_path, recipe, retries=2, checkpoints=checkpoints, **MEMORY_LIMIT)
    run_kubectl("delete", "pod", run.wait_for_training("progress: epoch [2-9]").name)
    run.wait_for_training("resuming at epoch").exhaust_memory()
    run.require_success()

    oom_killed_pod, last_pod = run.list_pods("train")
    assert oom_killed_pod.state["terminated"]["reason"] == "OOMKilled"
    assert "resuming at epoch" in last_pod.read_log()
    run_locally(tmp_path, recipe)
    actual, expected = (
        read_results(tmp_path / path)["auroc"][name] for path in ("cluster", "local")
    )
    assert actual == pytest.approx(expected, abs=2e-3)
    run_id = run.get_mlflow_runs()[1][name].info.run_id
    steps = [metric.step for metric in cluster.mlflow.get_metric_history(run_id, "curve/epoch")]
    assert sorted(steps) == list(range(1, len(steps) + 1))


def test_killed_variant_fails_alone_and_is_trained_by_the_next_submission(cluster, tmp_path):
    recipe, killed_name, other_name = write_slow_recipe(tmp_path, ["fm", "lr"])
    run = cluster.start_run(tmp_path, recipe, parallelism=1, **MEMORY_LIMIT)
    run.wait_for_training("progress: epoch").exhaust_memory()
    process = run.command.wait_for_exit()
    assert process.returncode == 1
    assert f"error: {killed_name} failed: the train pod was killed" in process.stderr
    results = read_results(tmp_path / "cluster")
    assert results["auroc"][other_name] > 0.6
    assert "cluster.resources.train.memory" in results["error"][killed_name]
    assert killed_name in (tmp_path / "cluster/report.html").read_text()
    assert run.get_statuses() == ("FAILED", {killed_name: "FAILED", other_name: "FINISHED"})

    next_run = cluster.complete_run(tmp_path, recipe)
    assert len(next_run.list_pods("train")) == 1
    assert read_results(tmp_path / "cluster")["auroc"][killed_name] > 0.6


def test_cancelled_run_leaves_no_mlflow_run_running(cluster, tmp_path):
    recipe, name, _ = write_slow_recipe(tmp_path, ["fm"])
    run = cluster.start_run(tmp_path, recipe)
    run.wait_for_training("progress: epoch")
    assert run.get_statuses() == ("RUNNING", {name: "RUNNING"})
    cluster.api.terminate_run(run.run_id)
    process = run.command.wait_for_exit()
    assert process.returncode == 1
    assert "cancelled" in process.stderr
    wait_until(lambda: run.get_statuses()[0] != "RUNNING")
    assert run.get_statuses() == ("KILLED", {name: "KILLED"})


def test_failed_step_is_named_with_its_error(cluster, tmp_path):
    url = cluster.upload_file("ragged.tsv", b"\t".join([b"1"] * 40) + b"\n0\t1\n")
    run = cluster.start_run(tmp_path, "criteo", "--data", url)
    process = run.command.wait_for_exit()
    assert process.returncode == 1
    assert "error: sample failed: " in process.stderr
    assert "line 2: expected 40 fields, found 2" in process.stderr
    assert run.get_statuses() == ("FAILED", {})


@pytest.fixture
def fake_gpu_node():
    """Advertise FAKE_GPU on one node. No device stands behind it."""
    if (
        run_kubectl("auth", "can-i", "patch", "nodes", "--subresource=status", check=False)
        != "yes\n"
    ):
        pytest.skip("advertising a resource requires permission to patch nodes")
    nodes = json.loads(run_kubectl("get", "nodes", "-o", "json"))["items"]
    node = next(node for node in nodes if not node["spec"].get("taints"))["metadata"]

    def set_capacity(value):
        status = {"capacity": {FAKE_GPU: value}, "allocatable": {FAKE_GPU: value}}
        patch = json.dumps({"status": status})
        run_kubectl("patch", "node", node["name"], "--subresource=status", "-p", patch)

    set_capacity("1")
    yield {"kubernetes.io/hostname": node["labels"]["kubernetes.io/hostname"]}
    set_capacity(None)


def test_pod_without_a_usable_gpu_fails_instead_of_training(cluster, fake_gpu_node, tmp_path):
    recipe, network_name, baseline_name = write_slow_recipe(tmp_path, ["fm", "lr"])
    gpu = {"count": 1, "type": FAKE_GPU, "node_selector": fake_gpu_node}
    run = cluster.start_run(tmp_path, recipe, gpu=gpu)
    process = run.command.wait_for_exit()
    assert process.returncode == 1
    assert f"error: {network_name} failed: cluster.gpu.count is above 0, but" in process.stderr
    assert run.get_statuses() == ("FAILED", {network_name: "FAILED", baseline_name: "FINISHED"})
    for pod in run.list_pods():
        spec, is_training = pod.manifest["spec"], pod.step_name == "train"
        toleration = {"key": FAKE_GPU, "operator": "Exists", "effect": "NoSchedule"}
        assert (toleration in spec["tolerations"]) == is_training
        assert (spec.get("nodeSelector") == fake_gpu_node) == is_training
        assert (FAKE_GPU in pod.container["resources"].get("limits", {})) == is_training
        assert ("ctrflow-train-cuda" in pod.container["image"]) == is_training
