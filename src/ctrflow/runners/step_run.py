"""Run one step of a pipeline on the outputs that earlier steps wrote to a shared directory."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ctrflow import environment
from ctrflow.artifacts.run_directory import check_run_directory
from ctrflow.code_hash import hash_source
from ctrflow.config.base import BaseConfig
from ctrflow.config.recipe import OptionalSteps, Recipe
from ctrflow.environment import CHECKPOINTS_DIRECTORY, LOGS_DIRECTORY
from ctrflow.errors import InputError
from ctrflow.pipelines.dag import build_local_pipeline
from ctrflow.runners.cache import StepDirectories
from ctrflow.runners.executor import Executor
from ctrflow.runners.fork_backend import ForkBackend
from ctrflow.runners.recipe_run import RunListener, RunResult, execute_recipe
from ctrflow.runners.resources import Machine
from ctrflow.runners.spec_parser import Loop, Node, iterate_steps, parse_pipeline
from ctrflow.runners.workspace import open_workspace
from ctrflow.steps.preload import preload_step
from ctrflow.tasks.model_variant import RegisteredVariant
from ctrflow.tasks.recipe_loader import validate_recipe
from ctrflow.tasks.registry import DEFAULT_TASK_NAME
from ctrflow.tracking.parent_run import terminate_active_runs

STEPS_DIRECTORY = "steps"
PLAN_FILE = "ctrflow-run.json"


class SavedPlan(BaseConfig):
    """The state that the plan step saves in PLAN_FILE for the later steps."""

    recipe: dict[str, Any]
    run_key: str


def run_step(
    step_name: str,
    new_recipe: Recipe | None,
    output_directory: Path,
    selected_variants: Sequence[str],
    listener: RunListener,
) -> RunResult:
    """Run the step `step_name`. The plan step requires `new_recipe`; the others use the saved one.

    The train and evaluate steps run for `selected_variants`, or for all variants if it is empty.
    """
    steps_directory = output_directory.absolute() / STEPS_DIRECTORY
    saved_plan = _read_saved_plan(steps_directory / PLAN_FILE)
    recipe = new_recipe or (validate_recipe(saved_plan.recipe) if saved_plan else None)
    steps = (
        recipe.get_optional_steps() if recipe else OptionalSteps(has_ensemble=True, has_refit=True)
    )
    if not {"ensemble": steps.has_ensemble, "refit": steps.has_refit}.get(step_name, True):
        raise InputError(f"the planned recipe has no {step_name}, and so no step {step_name}")
    task_name = recipe.task if recipe else DEFAULT_TASK_NAME
    pipeline = build_local_pipeline(task_name, steps=steps._replace(is_sharded=False))
    nodes = _truncate_nodes(parse_pipeline(pipeline), step_name)
    if step_name == "plan" and not new_recipe:
        raise InputError("the step plan requires a RECIPE argument")
    if step_name != "plan" and new_recipe:
        raise InputError(f"the step {step_name} takes no RECIPE argument; only the step plan does")
    if selected_variants and not isinstance(nodes[-1], Loop):
        raise InputError(f"--variant does not apply to the step {step_name}")
    check_run_directory(output_directory)
    if not recipe:
        raise InputError(f"{output_directory} contains no plan: run the step plan first")
    variant_names = _resolve_variant_names(recipe, selected_variants)
    run_key = saved_plan.run_key if saved_plan and not new_recipe else uuid.uuid4().hex

    os.environ.setdefault(environment.CHECKPOINTS, str(steps_directory / CHECKPOINTS_DIRECTORY))
    device = recipe.train.device if step_name in ("train", "refit") else "cpu"
    with open_workspace(steps_directory) as workspace:
        executor = Executor(
            store=StepDirectories(steps_directory, step_name),
            backend=ForkBackend(steps_directory / LOGS_DIRECTORY, partial(preload_step, recipe)),
            code_version=_get_code_version(recipe),
            machine=Machine.from_host(device, recipe.max_process_count),
            scratch_directory=workspace.scratch_directory,
            listener=listener,
            selected_variants=selected_variants,
        )
        if step_name in ("ensemble", "report") and (ensemble := recipe.get_ensemble_variant()):
            variant_names = [ensemble.name]
        listener.on_run_start(variant_names)
        writes_results = step_name in ("report", "refit") or (
            step_name == "publish" and steps.has_refit
        )
        export_to = output_directory if writes_results else None
        result = execute_recipe(executor, nodes, recipe, run_key, export_to)

    if step_name == "plan" and "plan" in result.finished_steps:
        new_plan = SavedPlan(recipe=recipe.model_dump(mode="json"), run_key=run_key)
        (steps_directory / PLAN_FILE).write_text(new_plan.model_dump_json(), encoding="utf-8")
        if saved_plan:
            terminate_active_runs(saved_plan.run_key, "KILLED", "replaced by a new plan")
    return result


def _get_code_version(recipe: Recipe) -> str:
    """Hash ctrflow's source and that of the plugin models, whose edits must invalidate the plan.

    Library versions are excluded, because the steps can run in different images.
    """
    plugin_hashes = {
        variant.plugin.source_hash
        for variant in recipe.expand_variants()
        if isinstance(variant, RegisteredVariant) and variant.plugin
    }
    return " ".join([hash_source(), *sorted(plugin_hashes)])


def _read_saved_plan(path: Path) -> SavedPlan | None:
    try:
        return SavedPlan.model_validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None


def _resolve_variant_names(recipe: Recipe, selected_variants: Sequence[str]) -> list[str]:
    """Return the distinct names in `selected_variants`, or all of the recipe's if it is empty."""
    planned_names = [variant.name for variant in recipe.expand_variants()]
    for name in selected_variants:
        if name not in planned_names:
            raise InputError(f"unknown --variant '{name}'; choose from {', '.join(planned_names)}")
    return list(dict.fromkeys(selected_variants)) or planned_names


def _truncate_nodes(nodes: Sequence[Node], step_name: str) -> list[Node]:
    """Return the nodes up to and including the step `step_name`, which may be inside a loop."""
    for index, node in enumerate(nodes):
        if any(step.name == step_name for step in iterate_steps([node])):
            if isinstance(node, Loop):
                body = _truncate_nodes(node.body, step_name)
                node = replace(node, body=body, collected_outputs={})
            return [*nodes[:index], node]
    step_names = ", ".join(step.name for step in iterate_steps(nodes))
    raise InputError(f"unknown step '{step_name}'; choose from {step_names}")
