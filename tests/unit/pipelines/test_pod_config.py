"""The images, resources, secrets and volumes in the spec that a cluster receives."""

import pytest

from ctrflow.code_hash import get_image_tag
from tests.support.compiled_pipeline import (
    CompiledPipeline,
    load_cluster_recipe,
    write_cluster_recipe,
)

SECRET_VALUE = "hunter2"


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compiled")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_VALUE)
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", SECRET_VALUE)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{SECRET_VALUE}@127.0.0.1:5000")
        return CompiledPipeline(load_cluster_recipe(write_cluster_recipe(directory)), directory)


def test_only_train_gets_the_gpu_and_the_cuda_image(pipeline):
    containers = dict(pipeline.containers)
    train = containers.pop("train")
    accelerator = train["resources"]["accelerator"]
    assert (accelerator["resourceType"], accelerator["resourceCount"]) == ("nvidia.com/gpu", "1")
    assert train["image"] == f"registry.example/team/ctrflow-train-cuda:{get_image_tag()}"
    assert {"name": "CTRFLOW_REQUIRE_GPU", "value": "true"} in train["env"]
    for container in containers.values():
        assert "accelerator" not in container.get("resources", {})
        assert container["image"] == f"registry.example/team/ctrflow-steps:{get_image_tag()}"
    assert pipeline.get_pod_settings("nodeSelector") == {"train": {"labels": {"gpu-model": "l4"}}}
    assert pipeline.get_pod_settings("tolerations").keys() == {"train"}


def test_train_uses_the_cpu_image_without_a_gpu(tmp_path):
    recipe = load_cluster_recipe("demo", "cluster.image_tag=v7")
    train = CompiledPipeline(recipe, tmp_path).containers["train"]
    assert train["image"] == "ctrflow-train-cpu:v7"
    assert "accelerator" not in train["resources"]


@pytest.mark.parametrize(
    ("checkpoints", "setting"), [("s3://checkpoints/a", "secretAsEnv"), ("/data/a", "pvcMount")]
)
def test_shard_and_train_pods_get_storage_access(pipeline, tmp_path, checkpoints, setting):
    assignments = ["data.shards=24", f"cluster.checkpoints={checkpoints}"]
    recipe = load_cluster_recipe(write_cluster_recipe(tmp_path), *assignments)
    sharded = CompiledPipeline(recipe, tmp_path)
    assert sharded.tasks["sample"]["inputs"]["artifacts"].keys() == {"shards", "cache_marker"}
    for step_name in ("plan", "train"):
        assert sharded.get_uncached_variables(step_name)["CTRFLOW_CHECKPOINTS"] == checkpoints
    (storage_entry,) = sharded.pods["read"][setting]
    assert storage_entry in pipeline.pods["sample"][setting]
    for step_name in ("read-2", "read-3", "train"):
        assert storage_entry in sharded.pods[step_name][setting]
    assert setting not in sharded.pods["count"]


def test_sharded_steps_default_to_the_resources_of_preprocess(tmp_path):
    assignments = ["data.shards=2", "cluster.resources.fit.cpu=3", "cluster.resources.read.cpu=2"]
    recipe = load_cluster_recipe(write_cluster_recipe(tmp_path), *assignments)
    containers = CompiledPipeline(recipe, tmp_path).containers
    requests = [
        containers[name]["resources"]["resourceCpuRequest"] for name in ("count", "fit", "read-3")
    ]
    assert requests == ["500m", "3000m", "2000m"]


def test_resources_are_applied_per_step(pipeline):
    train = pipeline.containers["train"]
    assert train["resources"]["resourceCpuRequest"] == "6000m"
    assert train["resources"]["resourceMemoryLimit"] == "24Gi"
    assert pipeline.get_uncached_variables("train")["OMP_NUM_THREADS"] == "6"
    assert pipeline.containers["preprocess"]["resources"]["resourceCpuRequest"] == "500m"
    mount = {"volumeName": "shm", "mountPath": "/dev/shm", "medium": "Memory", "sizeLimit": "2Gi"}
    assert pipeline.get_pod_settings("emptyDirMounts") == {"train": [mount]}


def test_parallelism_limits_the_variant_loop(pipeline):
    (loop,) = (task for task in pipeline.tasks.values() if "parameterIterator" in task)
    assert loop["iteratorPolicy"] == {"parallelismLimit": 3}


def get_retry_policies(pipeline):
    tasks = pipeline.tasks.items()
    return {name: task["retryPolicy"] for name, task in tasks if "retryPolicy" in task}


def test_any_failure_is_retried_and_a_variant_has_an_attempt_to_record_it(pipeline):
    policies = get_retry_policies(pipeline)
    retry_counts = {name: policy["maxRetryCount"] for name, policy in policies.items()}
    expected_counts = dict.fromkeys(["sample", "split", "preprocess", "report"], 2)
    assert retry_counts == expected_counts | {"train": 3, "evaluate": 3, "ensemble": 3}
    for policy in policies.values():
        assert (policy["policy"], policy["backoffMaxDuration"]) == ("POLICY_ALWAYS", "31536000s")
    assert pipeline.get_uncached_variables("train")["CTRFLOW_RETRIES"] == "2"


def test_backend_before_2_18_gets_no_retry_policy(tmp_path):
    recipe = load_cluster_recipe(write_cluster_recipe(tmp_path), "cluster.kfp_version=2.17.0")
    pipeline = CompiledPipeline(recipe, tmp_path)
    assert get_retry_policies(pipeline)["train"]["maxRetryCount"] == 2
    assert "POLICY_ALWAYS" not in pipeline.text
    assert "CTRFLOW_RETRIES" not in pipeline.text


def test_several_processes_get_shared_memory_by_default(tmp_path):
    pipeline = CompiledPipeline(load_cluster_recipe("demo", "train.processes=2"), tmp_path)
    assert pipeline.pods["train"]["emptyDirMounts"][0]["sizeLimit"] == "1Gi"


def test_cloud_credentials_are_hidden_from_the_launcher(pipeline):
    secrets = pipeline.pods["plan"]["secretAsEnv"]
    assert [entry["envVar"] for secret in secrets for entry in secret["keyToEnv"]] == [
        "MLFLOW_TRACKING_TOKEN",
        "CTRFLOW_STORAGE_AWS_ACCESS_KEY_ID",
        "CTRFLOW_STORAGE_AWS_SECRET_ACCESS_KEY",
    ]


def test_secrets_are_passed_by_name_only_to_steps_that_need_them(pipeline):
    secret_names = {
        step_name: [secret["secretName"] for secret in secrets]
        for step_name, secrets in pipeline.get_pod_settings("secretAsEnv").items()
    }
    assert secret_names == {"plan": ["mlflow", "storage"], "sample": ["mlflow", "storage"]} | {
        step_name: ["mlflow"] for step_name in ("train", "evaluate", "ensemble", "publish", "close")
    }
    assert pipeline.get_pod_settings("pvcMount").keys() == {"plan", "sample"}
    assert pipeline.get_pod_settings("imagePullSecret").keys() == pipeline.containers.keys()
    assert SECRET_VALUE not in pipeline.text


def test_google_credentials_are_mounted_as_a_file(tmp_path):
    key = "GOOGLE_APPLICATION_CREDENTIALS"
    recipe = load_cluster_recipe("demo", f"cluster.storage_secret={{name: gcs, keys: [{key}]}}")
    pipeline = CompiledPipeline(recipe, tmp_path)
    assert pipeline.pods["sample"]["secretAsVolume"][0]["mountPath"] == "/secrets/gcs"
    assert pipeline.get_uncached_variables("sample") == {
        f"CTRFLOW_STORAGE_{key}": f"/secrets/gcs/{key}"
    }
    assert not pipeline.get_pod_settings("secretAsEnv")
