"""The MLflow child run of one variant: its parameters, learning curves, metrics and model."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Run, ViewType

from ctrflow.config.base import flatten_settings
from ctrflow.config.training import ValidationRecord
from ctrflow.config.variant import VariantKey
from ctrflow.environment import RUN_KEY, is_in_pod
from ctrflow.results.records import (
    FIGURES_DIRECTORY,
    METRICS,
    MODEL_DIRECTORY,
    VariantFailure,
    VariantResult,
    read_variant_result,
)
from ctrflow.tracking.client import DEFAULT_TIMEOUTS, SHORT_TIMEOUTS, TrackingError, open_client
from ctrflow.tracking.registry import get_model_id, log_model
from ctrflow.tracking.run_operations import (
    DATA_KEY_TAG,
    FAILED_DATA_KEY_TAG,
    RUN_KEY_TAG,
    build_metrics,
    build_params,
    create_child_run,
    find_child_runs,
    find_parent_runs,
    find_runs,
    terminate_run,
)
from ctrflow.tracking.trial_runs import log_trials

INHERITED_PARAM_PREFIXES = ("sample.", "split.", "preprocess.", "network.", "train.", "evaluate.")
"""The parameters that a variant's run copies from its parent."""
EPOCH_METRIC = "curve/epoch"


class CurveLogger:
    """Logs a variant's learning curves. After any MLflow error, it stops without raising."""

    def __init__(self, variant: VariantKey) -> None:
        self._run: Run | None = None
        self._history: list[ValidationRecord] = []
        self._logged_steps: set[int] = set()
        if run_key := os.environ.get(RUN_KEY):
            with _defer_on_error(), open_client(SHORT_TIMEOUTS) as client:
                if parents := find_parent_runs(client, run_key):
                    run = get_or_create_variant_run(client, parents[0], variant)
                    # A retry that resumes from a checkpoint reports its earlier validations again.
                    self._logged_steps = _read_logged_steps(client, run)
                    self._run = run

    def log_validation(self, primary_metric: str, record: ValidationRecord) -> None:
        """Append `record` to the learning curves."""
        self._history.append(record)
        if self._run and len(self._history) not in self._logged_steps:
            run, self._run = self._run, None
            with _defer_on_error(), open_client(SHORT_TIMEOUTS) as client:
                client.log_batch(
                    run.info.run_id, _build_curve_metrics(primary_metric, self._history)
                )
                self._run = run


def finish_variant_run(
    evaluation_directory: Path, model_directory: Path, has_training_failed: bool
) -> None:
    """Log the outputs of the evaluate step, and terminate the variant's run.

    An error is raised only in a pod. Elsewhere the publish step has the files, and logs them.
    """
    if not (run_key := os.environ.get(RUN_KEY)):
        return
    outcome = read_variant_result(evaluation_directory)
    with nullcontext() if is_in_pod() else _defer_on_error():
        with open_client(DEFAULT_TIMEOUTS if is_in_pod() else SHORT_TIMEOUTS) as client:
            if not (parents := find_parent_runs(client, run_key)):
                raise TrackingError(f"MLflow has no run with the tag {RUN_KEY_TAG}={run_key}")
            parent = parents[0]
            # Unless its result was cached, the train step has created the run.
            run = get_or_create_variant_run(client, parent, outcome, is_cached=True)
        with open_client() as client:
            if has_training_failed:
                client.set_tag(run.info.run_id, FAILED_DATA_KEY_TAG, parent.data.tags[DATA_KEY_TAG])
            complete_variant_run(client, run, outcome, (evaluation_directory, model_directory))


def find_training_failures(data_key: str) -> dict[str, str]:
    """Return, by variant name, the id of the latest run whose training failed on `data_key`."""
    with open_client() as client:
        runs = find_runs(client, f"tags.`{FAILED_DATA_KEY_TAG}` = '{data_key}'", ViewType.ALL)
    return {run.info.run_name: run.info.run_id for run in reversed(runs)}


def get_or_create_variant_run(
    client: MlflowClient, parent: Run, variant: VariantKey, is_cached: bool = False
) -> Run:
    """Return the run of `variant` under `parent`. A new run gets `is_cached` as a tag."""
    if existing_runs := find_child_runs(client, parent, f"attributes.run_name = '{variant.name}'"):
        return existing_runs[0]
    run = create_child_run(client, parent, variant.name, {"cached": str(is_cached).lower()})
    inherited_params = {
        name: value
        for name, value in parent.data.params.items()
        if name.startswith(INHERITED_PARAM_PREFIXES)
    }
    # The grid axes come first, for MLflow's comparison view, and override the inherited values.
    params = variant.axes | inherited_params | variant.axes
    client.log_batch(run.info.run_id, params=build_params(params))
    if parent.inputs:
        client.log_inputs(run.info.run_id, parent.inputs.dataset_inputs)
    return run


def complete_variant_run(
    client: MlflowClient,
    run: Run,
    outcome: VariantResult | VariantFailure,
    directories: tuple[Path, Path] | None,
) -> None:
    """Log the parts of `outcome` that `run` does not have yet, and terminate `run`.

    `directories` are the evaluate step's outputs: the evaluation and the saved model.
    """
    if isinstance(outcome, VariantFailure):
        terminate_run(client, run, "FAILED", outcome.error)
        return
    run_id, history = run.info.run_id, outcome.training.history
    logged_steps = _read_logged_steps(client, run)
    curves: list[Metric] = []
    for step in range(1, len(history) + 1):
        if step not in logged_steps:
            curves += _build_curve_metrics(outcome.primary_metric, history[:step])
    log_trials(client, run, outcome)
    params = flatten_settings({"used": outcome.training.resolved_hyperparameters})
    if outcome.training.trials:
        params |= flatten_settings({"tuned": outcome.training.best_trial.settings})
    client.log_batch(run_id, curves, build_params(params))
    model_id = None
    if directories:
        evaluation_directory, model_directory = directories
        client.log_artifacts(run_id, str(evaluation_directory / FIGURES_DIRECTORY))
        model_id = log_model(client, run, model_directory / MODEL_DIRECTORY)
    # MLflow displays a metric's value at its highest step, so the final values follow the curves.
    final_values = outcome.metrics | outcome.get_constant_metrics()
    final_step = max([len(history), *logged_steps]) + 1
    client.log_batch(run_id, build_metrics(final_values, final_step, model_id))
    terminate_run(client, run, "FINISHED")


def log_missing_metrics(client: MlflowClient, run: Run, result: VariantResult) -> None:
    """Log the metrics that the report step added to `result`, to `run` and to its model."""
    values = {name: value for name, value in result.metrics.items() if name not in run.data.metrics}
    if values:
        model_id = get_model_id(client.get_run(run.info.run_id)) or None
        client.log_batch(run.info.run_id, build_metrics(values, model_id=model_id))


@contextmanager
def _defer_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each artifact store raises its own exception types.
        logging.getLogger(__name__).warning("logging deferred to a later step: %s", error)


def _read_logged_steps(client: MlflowClient, run: Run) -> set[int]:
    return {metric.step for metric in client.get_metric_history(run.info.run_id, EPOCH_METRIC)}


def _build_curve_metrics(primary_metric: str, history: Sequence[ValidationRecord]) -> list[Metric]:
    """Return the learning-curve values of the last record of `history`, at step `len(history)`."""
    sign, loss_name = METRICS[primary_metric].sign, METRICS[primary_metric].loss_name
    latest = history[-1]
    values = {
        # MLflow's comparison view selects the first logged metric by default.
        f"val_{primary_metric}": sign * max(record.val_score for record in history),
        EPOCH_METRIC: latest.epoch,
        f"curve/train_{loss_name}": latest.train_loss,
        f"curve/val_{loss_name}": latest.val_loss,
        f"curve/val_{primary_metric}": sign * latest.val_score,
    }
    return build_metrics(values, step=len(history))
