"""Validate that pods can reach what a recipe refers to, and compile it for a cluster."""

import ipaddress
import os
import posixpath
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import kfp

from ctrflow.config.base import is_url, reject_url_credentials
from ctrflow.config.cluster import MULTI_GPU_SHARED_MEMORY_GIB, VolumeConfig
from ctrflow.config.recipe import Recipe
from ctrflow.environment import TRACKING_URI
from ctrflow.errors import InputError
from ctrflow.pipelines.dag import build_cluster_pipeline
from ctrflow.steps.parameters import check_cluster_limits, serialize_parameter

COMPILED_PIPELINE_HEADER = b"# PIPELINE DEFINITION"
LOCAL_HOST_NAMES = ("localhost", "host.docker.internal")


def resolve_for_cluster(recipe: Recipe) -> Recipe:
    """Complete the `cluster` section, and reject paths and settings that pods cannot use."""
    check_cluster_limits(recipe)
    cluster = recipe.cluster
    for path in filter(
        None, [*recipe.data.list_paths(), *recipe.list_model_paths(), cluster.checkpoints]
    ):
        _require_reachable(path, cluster.volume)
    if recipe.train.device == "cuda" and not cluster.gpu.count:
        raise InputError("train.device is cuda, but cluster.gpu.count is 0")
    if 0 < cluster.gpu.count < recipe.max_process_count:
        raise InputError(
            f"train.processes={recipe.max_process_count} exceeds "
            f"cluster.gpu.count={cluster.gpu.count}"
        )
    defaults = {"tracking_uri": _resolve_tracking_uri(recipe)}
    if recipe.max_process_count > 1 and not cluster.shared_memory:
        defaults["shared_memory"] = f"{MULTI_GPU_SHARED_MEMORY_GIB}Gi"
    return recipe.model_copy(update={"cluster": cluster.model_copy(update=defaults)})


def has_tracking_server(recipe: Recipe) -> bool:
    """Return whether the recipe's `cluster` section gives pods an MLflow tracking URI."""
    return bool(recipe.cluster.tracking_uri) or _secret_has_tracking_uri(recipe)


def compile_recipe(recipe: Recipe, output_path: Path) -> None:
    """Write the pipeline as KFP YAML, with `recipe` as the default of its `recipe` parameter."""
    if output_path.suffix not in (".yaml", ".yml"):
        raise InputError(f"--out must end in .yaml or .yml, got {output_path}")
    if output_path.exists() and not output_path.read_bytes().startswith(COMPILED_PIPELINE_HEADER):
        raise InputError(
            f"{output_path} exists and is not a compiled pipeline; choose another --out"
        )
    output_path.parent.mkdir(parents=True, exist_ok=True)
    pipeline = build_cluster_pipeline(
        recipe.task,
        recipe.cluster,
        recipe.get_optional_steps(),
        checkpoint_seconds=recipe.train.checkpoint_seconds,
    )
    parameters = {"recipe": serialize_parameter(recipe)}
    kfp.compiler.Compiler().compile(pipeline, str(output_path), pipeline_parameters=parameters)


def _resolve_tracking_uri(recipe: Recipe) -> str | None:
    """Return `cluster.tracking_uri`, or else MLFLOW_TRACKING_URI unless a secret provides it."""
    uri = recipe.cluster.tracking_uri
    if not uri and not _secret_has_tracking_uri(recipe):
        uri = reject_url_credentials(os.environ.get(TRACKING_URI, ""))
    if uri and (not uri.startswith(("http://", "https://")) or _is_local_host(uri)):
        raise InputError(
            f"the tracking URI {uri} is reachable only from this machine: set "
            "cluster.tracking_uri to an MLflow server URL that pods can reach"
        )
    return uri or None


def _require_reachable(path: str, volume: VolumeConfig | None) -> None:
    if is_url(path):
        if _is_local_host(path):
            raise InputError(f"{path} is on this machine, which the cluster cannot reach")
    elif not (volume and PurePosixPath(posixpath.normpath(path)).is_relative_to(volume.path)):
        raise InputError(
            f"{path} is on this machine, which the cluster cannot read: use an s3://, gs:// or "
            "https:// URL, or a path under cluster.volume.path"
        )


def _secret_has_tracking_uri(recipe: Recipe) -> bool:
    secret = recipe.cluster.mlflow_secret
    return secret is not None and TRACKING_URI in secret.keys


def _is_local_host(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # In an s3:// or gs:// URL, the host is a bucket name.
        return url.startswith("http") and (host in LOCAL_HOST_NAMES or host.endswith(".localhost"))
    return address.is_loopback or address.is_unspecified
