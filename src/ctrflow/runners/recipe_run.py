"""The part of a run that `ctrflow run` and `ctrflow step` share: execution and its result."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ctrflow import environment
from ctrflow.artifacts.manifest import read_summary
from ctrflow.artifacts.run_directory import export_run
from ctrflow.config.recipe import Recipe
from ctrflow.errors import CtrflowError
from ctrflow.results.comparison import Comparison
from ctrflow.results.records import MODEL_DIRECTORY, read_failure, read_variant_result
from ctrflow.results.release import RefitOutcome
from ctrflow.runners.executor import Executor, JobListener
from ctrflow.runners.job import JobId, list_artifacts
from ctrflow.runners.spec_parser import Node
from ctrflow.tracking.client import TrackingError
from ctrflow.tracking.parent_run import terminate_active_runs


class RunListener(JobListener, Protocol):
    def on_run_start(self, variant_names: Sequence[str]) -> None:
        """Called before the first job, with the variants that the run covers."""


@dataclass(frozen=True)
class RunResult:
    run_key: str
    finished_steps: frozenset[str]
    comparison: Comparison | None
    """The ranking of the variants, if the run wrote results to its output directory."""
    errors: list[str]
    """One line for each failed variant, then one for the step that ended the run."""

    def require_success(self) -> None:
        if self.errors:
            raise CtrflowError("\n".join(self.errors))


def execute_recipe(
    executor: Executor, nodes: Sequence[Node], recipe: Recipe, run_key: str, export_to: Path | None
) -> RunResult:
    """Run `nodes`. If the report step finishes, copy its results to the directory `export_to`."""
    os.environ[environment.RUN_KEY] = run_key
    os.environ[environment.CHECKPOINT_SECONDS] = str(recipe.train.checkpoint_seconds)
    _run_nodes(executor, nodes, recipe, run_key)
    finished_steps = frozenset(job_id.step_name for job_id in executor.outputs)
    comparison = None
    if export_to and "report" in finished_steps:
        comparison = _export_results(executor, export_to)
    return RunResult(run_key, finished_steps, comparison, _list_errors(executor))


def _run_nodes(executor: Executor, nodes: Sequence[Node], recipe: Recipe, run_key: str) -> None:
    """Run `nodes`, and terminate the MLflow runs of `run_key` after a failure or an interrupt."""
    try:
        executor.run_nodes(nodes, {"recipe": recipe.model_dump_json()})
    except KeyboardInterrupt:
        _try_terminate_runs(run_key, "KILLED", "interrupted")
        raise
    except BaseException:
        _try_terminate_runs(run_key, "FAILED", "the run ended with an unexpected error")
        raise
    # A failed plan step has either created no MLflow run, or cannot reach MLflow.
    if executor.errors and JobId("plan") not in executor.errors:
        _try_terminate_runs(run_key, "FAILED", "; ".join(executor.errors.values()))


def _try_terminate_runs(run_key: str, status: str, reason: str) -> None:
    with suppress(TrackingError):
        terminate_active_runs(run_key, status, reason)


def _export_results(executor: Executor, output_directory: Path) -> Comparison:
    """Copy the report and the model of each successful variant to `output_directory`."""
    model_directories = {
        read_variant_result(outputs["evaluation"]).name: outputs["saved_model"] / MODEL_DIRECTORY
        for outputs in executor.outputs.values()
        if "saved_model" in outputs and not read_failure(outputs["evaluation"])
    }
    refit_directory = executor.outputs.get(JobId("refit"), {}).get("refit_model")
    if refit_directory and (name := read_summary(refit_directory, RefitOutcome).name):
        model_directories[name] = refit_directory / MODEL_DIRECTORY
    report_directory = executor.outputs[JobId("report")]["folder"]
    export_run(report_directory, model_directories, output_directory)
    return read_summary(report_directory, Comparison)


def _list_errors(executor: Executor) -> list[str]:
    """Return the error lines of a run in which a job failed, including its diverged variants.

    A diverged variant alone is no error, because its jobs succeed and record the failure in their
    outputs. The publish step then fails the run.
    """
    if not executor.errors:
        return []
    variant_errors: dict[str, str] = {}
    for job_id, outputs in executor.outputs.items():
        if job_id.variant_name and (failure := read_failure(list_artifacts(outputs)[0])):
            variant_errors[job_id.variant_name] = failure.error
    step_errors = []
    for job_id, error in executor.errors.items():
        if job_id.variant_name:
            variant_errors[job_id.variant_name] = error
        else:
            step_errors.append(error)
    return [f"{name} failed: {error}" for name, error in variant_errors.items()] + step_errors[:1]
