"""The plan step: validate the inputs, start the MLflow run, and derive each step's parameters."""

import os
import uuid
from typing import NamedTuple

from ctrflow.artifacts.manifest import hash_json
from ctrflow.config.base import is_url
from ctrflow.data.io.remote import resolve_filesystem
from ctrflow.environment import CHECKPOINTS, is_in_pod
from ctrflow.errors import InputError
from ctrflow.steps.cancelled_runs import read_cluster_id
from ctrflow.steps.parameters import (
    check_cluster_limits,
    check_parameter_size,
    limit_cluster_shards,
    serialize_parameter,
)
from ctrflow.steps.variant_items import NO_ENSEMBLE, list_variant_items
from ctrflow.tasks.recipe_loader import parse_recipe
from ctrflow.tasks.registry import get_task
from ctrflow.tracking.parent_run import create_parent_run, get_or_create_experiment
from ctrflow.tracking.run_operations import CLUSTER_TAG, DATA_KEY_TAG
from ctrflow.tracking.variant_run import find_training_failures


class StepParameters(NamedTuple):
    """The plan component's outputs, in order. All but `run_id` are JSON."""

    run_id: str
    source: str
    sample: str
    split: str
    preprocess: str
    ensemble: str
    variant_items: list[str]


def plan_run(task_name: str, recipe_json: str, has_ensemble: bool = False) -> StepParameters:
    recipe = parse_recipe(recipe_json)
    if recipe.task != task_name:
        raise InputError(
            f"the recipe has task={recipe.task}, but the pipeline was compiled for task={task_name}"
        )
    if recipe.has_ensemble and not has_ensemble:
        raise InputError(
            f"the recipe has {recipe.ensemble_model} in models, but the pipeline was compiled "
            "without it; compile this recipe"
        )
    if is_in_pod():
        check_cluster_limits(recipe)  # The recipe may have been edited in the Kubeflow UI.
        if checkpoint_location := os.environ.get(CHECKPOINTS):
            _require_writable(checkpoint_location)
    # An unreachable MLflow server fails the run before hashing the data, which can take minutes.
    experiment_id = get_or_create_experiment(recipe.experiment)
    source = get_task(task_name).fingerprint_source(
        limit_cluster_shards(recipe) if is_in_pod() else recipe
    )
    data_parameters = [serialize_parameter(value) for value in (source, *recipe.get_step_configs())]
    tags = {DATA_KEY_TAG: hash_json(data_parameters)}
    failed_run_ids = {}
    if is_in_pod():
        check_parameter_size("the description of the data", source)
        failed_run_ids = find_training_failures(tags[DATA_KEY_TAG])
        if cluster_id := read_cluster_id():
            tags[CLUSTER_TAG] = cluster_id
    source_json, sample_json, split_json, preprocess_json = data_parameters
    ensemble = recipe.get_ensemble_variant()
    return StepParameters(
        run_id=create_parent_run(experiment_id, recipe, source, tags),
        source=source_json,
        sample=sample_json,
        split=split_json,
        preprocess=preprocess_json,
        ensemble=serialize_parameter(ensemble) if ensemble else NO_ENSEMBLE,
        variant_items=list_variant_items(recipe, failed_run_ids),
    )


def _require_writable(location: str) -> None:
    """Write and delete a file, so that the run fails now and not when a checkpoint is needed."""
    try:
        filesystem, directory = resolve_filesystem(location.rstrip("/"))
        if not is_url(location):
            filesystem.create_dir(directory)
        probe_path = f"{directory}/probe-{uuid.uuid4().hex}"
        filesystem.open_output_stream(probe_path).close()
        filesystem.delete_file(probe_path)
    except OSError as error:
        user = "" if is_url(location) else f" by UID {os.getuid()}"
        raise InputError(
            f"cluster.checkpoints={location} is not writable{user}: {error}"
        ) from error
