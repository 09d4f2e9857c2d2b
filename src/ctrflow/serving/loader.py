"""Resolve a path or URI to a saved model, and load it with its task's predictor."""

from pathlib import Path
from typing import Any

from ctrflow.errors import InputError
from ctrflow.tasks.base import Task
from ctrflow.tasks.model_source import open_model_data
from ctrflow.tasks.predictor import Predictor
from ctrflow.tasks.registry import TASKS


def load_model(source: str | Path) -> Predictor:
    """Load a model directory, the best variant of a run directory, or a models:/ or runs:/ URI.

    Only data files are read: the code that is bundled with the model is not executed.
    """
    with open_model_data(source) as directory:
        return load_predictor(directory)


def load_model_of_type[Model](source: str | Path, predictor_class: type[Model]) -> Model:
    """Load the model for a command that requires an instance of `predictor_class`."""
    model = load_model(source)
    if not isinstance(model, predictor_class):
        raise InputError(
            f"the model {model.name} does not support this command; use ctrflow {model.command}"
        )
    return model


def load_predictor(directory: Path) -> Predictor:
    """Load a saved model's `data/<predictor type>` directory."""
    return find_task(directory).load_predictor(directory)


def find_task(directory: Path) -> Task[Any]:
    """Return the task of a saved model's `data/<predictor type>` directory."""
    for task in TASKS.values():
        if directory.name in task.predictor_types:
            return task
    raise InputError(
        f"{directory}: this version of ctrflow does not support the model type '{directory.name}'"
    )
