"""Run the complete pipeline of a recipe on this machine."""

import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import dropwhile
from pathlib import Path

from ctrflow import environment
from ctrflow.artifacts.run_directory import check_run_directory
from ctrflow.code_hash import get_code_version
from ctrflow.config.recipe import Recipe
from ctrflow.environment import (
    CACHE_DIRECTORY,
    CHECKPOINTS_DIRECTORY,
    LOGS_DIRECTORY,
    get_home_directory,
)
from ctrflow.errors import InputError
from ctrflow.pipelines.dag import build_local_pipeline
from ctrflow.runners.cache import Cache
from ctrflow.runners.executor import Executor
from ctrflow.runners.fork_backend import ForkBackend
from ctrflow.runners.job import Backend
from ctrflow.runners.recipe_run import RunListener, RunResult, execute_recipe
from ctrflow.runners.resources import Machine
from ctrflow.runners.spec_parser import Node, iterate_steps, parse_pipeline
from ctrflow.runners.workspace import Workspace, open_workspace
from ctrflow.steps.preload import preload_step
from ctrflow.tasks.registry import get_task
from ctrflow.tracking.client import TrackingError, is_embedded, is_server
from ctrflow.tracking.parent_run import terminate_active_runs
lazy from ctrflow.runners.docker_backend import DockerBackend


def run_pipeline(
    recipe: Recipe, output_directory: Path, listener: RunListener, use_docker: bool = False
) -> RunResult:
    """Run every step, and write the results of the successful variants to `output_directory`."""
    check_run_directory(output_directory)
    machine = Machine.from_host(recipe.train.device, recipe.max_process_count)
    pipeline = build_local_pipeline(recipe.task, bool(machine.gpu_ids), recipe.get_optional_steps())
    nodes = parse_pipeline(pipeline)
    home, run_key = get_home_directory(), uuid.uuid4().hex
    os.environ.setdefault(environment.CHECKPOINTS, str(home / CHECKPOINTS_DIRECTORY))
    with open_workspace(home) as workspace:
        backend: Backend
        if use_docker:
            backend = _create_docker_backend(recipe, nodes, home / LOGS_DIRECTORY)
            code_version = " ".join(backend.image_ids)
        else:
            backend = _create_fork_backend(recipe, nodes, home)
            code_version = get_code_version()
        executor = Executor(
            store=Cache(home / CACHE_DIRECTORY),
            backend=backend,
            code_version=code_version,
            machine=machine,
            scratch_directory=workspace.scratch_directory,
            listener=listener,
        )
        workspace.get_marker_path(run_key).touch()
        listener.on_run_start([key.name for key in recipe.list_result_keys()])
        result = execute_recipe(executor, nodes, recipe, run_key, export_to=output_directory)
        if "publish" in result.finished_steps:
            workspace.get_marker_path(run_key).unlink()
            # This must follow the last fork: a child must not inherit an open MLflow connection.
            _terminate_abandoned_runs(workspace)
    return result


def _create_fork_backend(recipe: Recipe, nodes: Sequence[Node], home: Path) -> ForkBackend:
    """Overlap the imports for training with the data steps, once training cannot be cached."""
    later_steps = dropwhile(lambda step: step.name != "train", iterate_steps(nodes))
    is_cache_empty = not any((home / CACHE_DIRECTORY).glob("*"))
    step_names = ("plan", "sample") if is_cache_empty else ("sample",)
    return ForkBackend(
        home / LOGS_DIRECTORY, partial(preload_step, recipe), dict.fromkeys(step_names, later_steps)
    )


def _create_docker_backend(
    recipe: Recipe, nodes: Sequence[Node], log_directory: Path
) -> DockerBackend:
    if not (is_embedded() or is_server()):
        raise InputError(
            "--runner docker requires MLFLOW_TRACKING_URI to be unset or an http(s):// URL"
        )
    image_names = [step.image for step in iterate_steps(nodes)]
    locations = get_task(recipe.task).get_input_locations(recipe)
    input_paths = [Path(path) for location in locations for path in location.list_source_files()]
    input_paths += map(Path, recipe.list_model_paths())
    return DockerBackend(image_names, input_paths, log_directory)


def _terminate_abandoned_runs(workspace: Workspace) -> None:
    with suppress(TrackingError):
        for run_key in workspace.abandoned_run_keys:
            reason = "the run was killed or lost its connection to MLflow"
            terminate_active_runs(run_key, "KILLED", reason)
            workspace.get_marker_path(run_key).unlink(missing_ok=True)
