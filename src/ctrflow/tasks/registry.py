"""The only table of tasks."""

from collections.abc import Mapping
from typing import Any

from ctrflow.errors import InputError
from ctrflow.tasks.base import Task
from ctrflow.tasks.classification.task import ClassificationTask
from ctrflow.tasks.recommendation.task import RecommendationTask
from ctrflow.tasks.skills.task import SkillsTask

TASKS: Mapping[str, Task[Any]] = {
    task.name: task for task in (ClassificationTask(), RecommendationTask(), SkillsTask())
}
DEFAULT_TASK_NAME = ClassificationTask.name


def get_task(name: str) -> Task[Any]:
    if name not in TASKS:
        raise InputError(f"task cannot be {name[:60]}: expected {' or '.join(TASKS)}")
    return TASKS[name]


def infer_task(settings: Mapping[str, Any]) -> Task[Any]:
    """Return the task that a recipe's raw `settings` name, or else the one that they imply."""
    if "task" in settings:
        return get_task(str(settings["task"]))
    implied_tasks = (task for task in TASKS.values() if task.is_implied_by(settings))
    return next(implied_tasks, TASKS[DEFAULT_TASK_NAME])
