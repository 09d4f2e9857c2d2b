"""Import a step's task-specific modules in the process that is about to fork it."""

import importlib

from ctrflow.config.recipe import Recipe
from ctrflow.tasks.base import TASK_STEP_NAMES
from ctrflow.tasks.model_spec import LazyFunction
from ctrflow.tasks.registry import get_task
lazy from ctrflow.tracking.export import preload_package_index


def preload_step(recipe: Recipe, step_name: str) -> None:
    """Import once what the fork of every variant would otherwise import again, such as PyTorch."""
    task = get_task(recipe.task)
    if step_name in TASK_STEP_NAMES:
        task.get_step(step_name)
    if step_name == "evaluate":
        importlib.import_module("scipy.optimize")
        preload_package_index()
    if step_name != "train":
        return
    # A plugin's import error must fail only its variants, and a baseline's scikit-learn import
    # would delay every network, so both are left to their forks.
    for name, spec in task.models.builtins.items():
        if (
            name in recipe.trained_models
            and not spec.is_baseline
            and isinstance(spec.fit, LazyFunction)
        ):
            spec.fit.resolve()
