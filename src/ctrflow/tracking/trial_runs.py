"""The MLflow runs of a variant's tuning trials, nested under the variant's run."""

from mlflow import MlflowClient
from mlflow.entities import Run

from ctrflow.results.records import VariantResult
from ctrflow.tracking.run_operations import (
    build_metrics,
    build_params,
    create_child_run,
    find_child_runs,
    terminate_run,
)

RUN_STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def log_trials(client: MlflowClient, variant_run: Run, result: VariantResult) -> None:
    """Log each trial that `variant_run` has no terminated run for."""
    if not result.training.trials:
        return
    runs = {
        run.info.run_name: run
        for run in find_child_runs(client, variant_run, "tags.trial_state != ''")
    }
    metric_name = f"val_{result.primary_metric}"
    for number, trial in enumerate(result.training.trials, start=1):
        name = f"{result.name}-trial-{number}"
        run = runs.get(name) or create_child_run(
            client, variant_run, name, {"trial_state": trial.state}
        )
        if run.info.status != "RUNNING":
            continue
        final_values = {"train_seconds": trial.seconds}
        if trial.val_score is not None:
            final_values[metric_name] = trial.val_score
        metrics = build_metrics(final_values)
        for step, score in enumerate(trial.val_scores, start=1):
            metrics += build_metrics({f"curve/{metric_name}": score}, step)
        client.log_batch(run.info.run_id, metrics, build_params(result.axes | trial.settings))
        terminate_run(client, run, RUN_STATUSES[trial.state], trial.error or "")
