"""The modules that the fork server of `tests.support.commands` imports once."""

from importlib import import_module

from ctrflow.runners.gc_freeze import freeze_gc
from ctrflow.tasks.base import TASK_STEP_NAMES
from ctrflow.tasks.registry import TASKS

with freeze_gc():
    for name in (
        "cli.display",
        "runners.pipeline_run",
        "runners.step_run",
        "serving.batch",
        "steps.evaluate",
        "steps.train",
        "tasks.classification.models.gbdt_fit",
        "tasks.classification.models.linear_fit",
        "tasks.classification.network_fit",
    ):
        import_module(f"ctrflow.{name}")
    for task in TASKS.values():
        for step_name in TASK_STEP_NAMES:
            task.get_step(step_name)
    import_module("tests.support.commands")
