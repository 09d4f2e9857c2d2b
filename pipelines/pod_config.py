"""The image of each step and, on a cluster, its pod's resources, secrets and volumes."""

import math
from typing import cast

from kfp import dsl, kubernetes

from ctrflow import environment
from ctrflow.code_hash import get_image_tag
from ctrflow.config.base import is_url
from ctrflow.config.cluster import ClusterConfig, ResourceConfig, SecretConfig, StepName

SOURCE_READING_STEPS = ("plan", "read", "sample")
MLFLOW_STEPS = ("plan", "sample", "train", "evaluate", "ensemble", "publish", "close")
SHARDED_PREPROCESS_STEPS = ("count", "fit", "encode", "merge")
TRAINING_STEPS = ("train", "refit")
VARIANT_STEPS = ("train", "evaluate", "ensemble")
# A retried plan would create a second MLflow run, and publish fails whenever a variant has failed.
NON_RETRYABLE_STEPS = ("plan", "publish", "close")
MAX_RETRY_DURATION = "365d"
"""Argo kills a retry this long after the first attempt started. KFP's default is one hour."""
LAUNCHER_CREDENTIAL_PREFIXES = ("AWS_", "GOOGLE_")
GOOGLE_CREDENTIALS_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
DEFAULT_TRAIN_CPUS = 2.0


def get_image_name(
    step: dsl.PipelineTask, use_gpu: bool, registry: str | None = None, tag: str | None = None
) -> str:
    train_target = "train-cuda" if use_gpu else "train-cpu"
    name = _get_component_name(step)
    has_gate = name == "publish" and "rows" in step.inputs  # It scores the champion.
    build_target = train_target if name in TRAINING_STEPS or has_gate else "steps"
    prefix = f"{registry.rstrip('/')}/" if registry else ""
    return f"{prefix}ctrflow-{build_target}:{tag or get_image_tag()}"


def configure_pod(step: dsl.PipelineTask, cluster: ClusterConfig) -> None:
    """Apply the settings in `cluster` that concern `step`."""
    name, use_gpu = _get_component_name(step), cluster.gpu.count > 0
    step.set_container_image(get_image_name(step, use_gpu, cluster.registry, cluster.image_tag))
    step.set_env_variable(environment.IN_POD, "true")
    if cluster.image_pull_secrets:
        kubernetes.set_image_pull_secrets(step, list(cluster.image_pull_secrets))
    if name not in NON_RETRYABLE_STEPS:
        _configure_retries(step, cluster)
    _set_resources(step, _get_resources(step, cluster))
    if name in TRAINING_STEPS:
        _configure_training(step, cluster)
    if name in MLFLOW_STEPS:
        _configure_tracking(step, cluster)
    _configure_storage(step, cluster)


def set_uncached_variable(step: dsl.PipelineTask, name: str, value: object) -> None:
    """Set an environment variable from a pod annotation, which is not in KFP's cache key."""
    annotation = f"ctrflow/{name}"
    kubernetes.add_pod_annotation(step, annotation, str(value))
    kubernetes.use_field_path_as_env(step, name, f"metadata.annotations['{annotation}']")


def _get_component_name(step: dsl.PipelineTask) -> str:
    """KFP names the later tasks of one component read-2, read-3 and so on."""
    return str(step.component_spec.name)


def _get_resources(step: dsl.PipelineTask, cluster: ClusterConfig) -> ResourceConfig:
    name = _get_component_name(step)
    if name in SHARDED_PREPROCESS_STEPS and name not in cluster.resources:
        name = "preprocess"
    return cluster.resources.get(cast(StepName, name), ResourceConfig())


def _configure_retries(step: dsl.PipelineTask, cluster: ClusterConfig) -> None:
    retry_count = cluster.retries
    if cluster.supports_retry_policy and _get_component_name(step) in VARIANT_STEPS:
        set_uncached_variable(step, environment.RETRIES, retry_count)
        retry_count += 1  # See ctrflow.steps.attempts.
    if retry_count:
        # The default policy retries a deleted pod, but not a crash, an OOM kill or an eviction.
        policy = "Always" if cluster.supports_retry_policy else None
        step.set_retry(retry_count, backoff_max_duration=MAX_RETRY_DURATION, policy=policy)


def _set_resources(step: dsl.PipelineTask, resources: ResourceConfig) -> None:
    is_training = _get_component_name(step) in TRAINING_STEPS
    if cpu_count := resources.cpu or (DEFAULT_TRAIN_CPUS if is_training else None):
        step.set_cpu_request(f"{math.ceil(cpu_count * 1000)}m")
        # Libraries would otherwise start a thread for each core of the node.
        set_uncached_variable(step, "OMP_NUM_THREADS", math.ceil(cpu_count))
    if resources.memory:
        step.set_memory_request(resources.memory).set_memory_limit(resources.memory)


def _configure_training(step: dsl.PipelineTask, cluster: ClusterConfig) -> None:
    if cluster.gpu.count:
        step.set_accelerator_type(cluster.gpu.type).set_accelerator_limit(cluster.gpu.count)
        step.set_env_variable(environment.REQUIRE_GPU, "true")
        kubernetes.add_toleration(step, cluster.gpu.type, "Exists", effect="NoSchedule")
        for label, value in cluster.gpu.node_selector.items():
            kubernetes.add_node_selector(step, label, value)
    if cluster.shared_memory:
        kubernetes.empty_dir_mount(step, "shm", "/dev/shm", "Memory", cluster.shared_memory)


def _configure_tracking(step: dsl.PipelineTask, cluster: ClusterConfig) -> None:
    kubernetes.use_field_path_as_env(step, environment.RUN_KEY, "metadata.labels['pipeline/runid']")
    if cluster.tracking_uri:
        set_uncached_variable(step, environment.TRACKING_URI, cluster.tracking_uri)
    if cluster.mlflow_secret:
        _attach_secret(step, cluster.mlflow_secret, environment.MLFLOW_SECRET_PREFIX)


def _configure_storage(step: dsl.PipelineTask, cluster: ClusterConfig) -> None:
    """Attach the volume and the storage secret to steps that read the data or write checkpoints."""
    name = _get_component_name(step)
    needs_volume = needs_secret = name in SOURCE_READING_STEPS
    if cluster.checkpoints and name in ("plan", "train"):  # plan checks that it is writable.
        set_uncached_variable(step, environment.CHECKPOINTS, cluster.checkpoints)
        needs_secret |= is_url(cluster.checkpoints)
        needs_volume |= not is_url(cluster.checkpoints)
    if cluster.volume and needs_volume:
        kubernetes.mount_pvc(step, cluster.volume.claim, cluster.volume.path)
    if cluster.storage_secret and needs_secret:
        _attach_secret(step, cluster.storage_secret, environment.STORAGE_SECRET_PREFIX)


def _attach_secret(step: dsl.PipelineTask, secret: SecretConfig, prefix: str) -> None:
    """Pass the keys of `secret` as variables, with `prefix` on those that KFP's launcher reads."""
    variables = {
        key: prefix + key if key.startswith(LAUNCHER_CREDENTIAL_PREFIXES) else key
        for key in secret.keys
    }
    if name := variables.pop(GOOGLE_CREDENTIALS_VARIABLE, None):  # Its value is a file's path.
        mount_path = f"/secrets/{secret.name}"
        kubernetes.use_secret_as_volume(step, secret.name, mount_path)
        set_uncached_variable(step, name, f"{mount_path}/{GOOGLE_CREDENTIALS_VARIABLE}")
    if variables:
        kubernetes.use_secret_as_env(step, secret.name, variables)
