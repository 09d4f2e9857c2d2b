"""The MLflow parent run of a pipeline run: its creation, completion and termination."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Run, RunTag
from mlflow.exceptions import MlflowException

from ctrflow.artifacts.manifest import MANIFEST_FILE, read_manifest, read_summary
from ctrflow.artifacts.run_directory import (
    PREDICTIONS_DIRECTORY,
    RECIPE_FILE,
    REPORT_FILES,
)
from ctrflow.config.base import flatten_settings
from ctrflow.config.data import BaseSource
from ctrflow.config.recipe import Recipe
from ctrflow.environment import RUN_KEY, is_in_pod
from ctrflow.results.comparison import Comparison
from ctrflow.results.records import (
    MODEL_DIRECTORY,
    VariantFailure,
    VariantResult,
    read_variant_result,
)
from ctrflow.results.release import RefitOutcome
from ctrflow.tracking.client import (
    SHORT_TIMEOUTS,
    TrackingError,
    get_artifact_location,
    is_store_missing,
    open_client,
)
from ctrflow.tracking.promotion import Gate, promote_version
from ctrflow.tracking.registry import log_model, register_model
from ctrflow.tracking.run_operations import (
    CLUSTER_TAG,
    EXPERIMENT_TAG,
    RUN_KEY_TAG,
    build_metrics,
    build_params,
    create_child_run,
    create_top_level_run,
    find_child_runs,
    find_parent_runs,
    find_runs,
    terminate_run,
)
from ctrflow.tracking.variant_run import (
    complete_variant_run,
    get_or_create_variant_run,
    log_missing_metrics,
)

REGISTERED_MODEL_TAG, GATE_TAG = "registered_model", "gate"
NEW_EXPERIMENT_TAGS = {EXPERIMENT_TAG: "true", "mlflow.experimentKind": "custom_model_development"}
RETRY_HINT = "; the results are saved, and rerunning the command logs them"


def get_or_create_experiment(name: str) -> str:
    """Return the id of the experiment `name`. An unresponsive server fails with SHORT_TIMEOUTS."""
    with open_client(SHORT_TIMEOUTS) as client:
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            try:
                return client.create_experiment(name, get_artifact_location(), NEW_EXPERIMENT_TAGS)
            except MlflowException:
                experiment = client.get_experiment_by_name(name)
                if experiment is None:  # Otherwise a concurrent run created it first.
                    raise
        if experiment.lifecycle_stage == "deleted":
            raise TrackingError(
                f"the MLflow experiment '{name}' is deleted: restore it, or --set experiment=OTHER"
            )
        if EXPERIMENT_TAG not in experiment.tags:
            client.set_experiment_tag(experiment.experiment_id, EXPERIMENT_TAG, "true")
        return str(experiment.experiment_id)


def create_parent_run(
    experiment_id: str, recipe: Recipe, source: BaseSource, tags: Mapping[str, str]
) -> str:
    """Create the parent run, log the recipe and the dataset, and return the run's id."""
    run_key = os.environ.get(RUN_KEY) or uuid.uuid4().hex
    with open_client() as client:
        source_name = "Kubeflow Pipelines" if is_in_pod() else "ctrflow run"
        tags = {RUN_KEY_TAG: run_key, "recipe": recipe.name, **tags}
        run = create_top_level_run(client, experiment_id, recipe.name, source_name, tags)
        run_id: str = run.info.run_id
        try:
            _log_recipe(client, run_id, recipe)
            _log_dataset(client, run_id, source)
        except Exception as error:
            terminate_run(client, run, "FAILED", str(error))
            raise
    return run_id


def finish_parent_run(
    run_id: str,
    register_as: str | None,
    profile_directory: Path,
    variant_directories: Sequence[tuple[Path, Path]],
    report_directory: Path,
    refit_directory: Path | None = None,
    gate: Gate | None = None,
) -> Comparison:
    """Complete every variant's run, then the parent run, which is FAILED if any variant failed.

    If the best variant is significantly better than a constant, register it or its refit as
    `register_as`, and pass it through `gate`.
    `variant_directories` are the evaluation and the saved model of each variant. In a pod there
    are none, because the evaluate steps have logged them.
    """
    comparison = read_summary(report_directory, Comparison)
    with open_client(error_suffix=RETRY_HINT) as client:
        parent = client.get_run(run_id)
        _complete_variant_runs(client, parent, comparison, variant_directories)
        row_counts = flatten_settings({"rows": comparison.row_counts})
        client.log_batch(run_id, params=build_params(row_counts))
        if comparison.results:
            best = comparison.results[0]
            _log_best_variant(client, parent, best)
            refit_run = _log_refit(client, parent, refit_directory) if refit_directory else None
            if register_as and best.beats_constant:
                predictions_path = report_directory / PREDICTIONS_DIRECTORY / f"{best.name}.parquet"
                version = _register_best_variant(client, parent, best, refit_run, register_as)
                decision = promote_version(client, register_as, version, gate, predictions_path)
                client.set_tag(run_id, REGISTERED_MODEL_TAG, f"models:/{register_as}/{version}")
                client.set_tag(run_id, GATE_TAG, decision)
        client.log_dict(run_id, read_manifest(profile_directory)["summary"], "data.json")
        for file_name in REPORT_FILES:
            if (report_directory / file_name).exists():
                client.log_artifact(run_id, str(report_directory / file_name))
        if is_in_pod():  # The remaining files that `ctrflow fetch` needs.
            for path in (report_directory / PREDICTIONS_DIRECTORY).glob("*"):
                client.log_artifact(run_id, str(path), PREDICTIONS_DIRECTORY)
            client.log_artifact(run_id, str(report_directory / MANIFEST_FILE))
        terminate_run(client, parent, "FAILED" if comparison.failures else "FINISHED")
    return comparison


def describe_registration(run_key: str) -> str | None:
    """Return the URI of the model that the run `run_key` registered, and the gate's decision."""
    with open_client(SHORT_TIMEOUTS) as client:
        parents = find_parent_runs(client, run_key)
    tags = parents[0].data.tags if parents else {}
    return f"{tags[REGISTERED_MODEL_TAG]}\nChampion {tags[GATE_TAG]}" if GATE_TAG in tags else None


def terminate_active_runs(run_key: str, status: str, reason: str) -> None:
    """Set `status` on each parent and child run of `run_key` that is still RUNNING."""
    if is_store_missing():
        return
    with open_client(SHORT_TIMEOUTS) as client:
        for parent in find_parent_runs(client, run_key):
            for child in find_child_runs(client, parent, "attributes.status = 'RUNNING'"):
                terminate_run(client, child, status, reason)
            if parent.info.status == "RUNNING":
                terminate_run(client, parent, status, reason)


def list_active_run_keys(cluster_id: str) -> set[str]:
    """Return the keys of the RUNNING parent runs that the cluster `cluster_id` started."""
    with open_client() as client:
        condition = f"tags.`{CLUSTER_TAG}` = '{cluster_id}' and attributes.status = 'RUNNING'"
        return {run.data.tags[RUN_KEY_TAG] for run in find_runs(client, condition)}


def _log_recipe(client: MlflowClient, run_id: str, recipe: Recipe) -> None:
    settings = recipe.model_dump(mode="json", exclude={"name", "experiment", "cluster"})
    # A mapping under `network` can have column names as keys, which may be invalid in MLflow.
    settings["network"] = {key: str(value) for key, value in settings["network"].items()}
    client.log_batch(run_id, params=build_params(flatten_settings(settings)))
    # The publish step replaces this file with the resolved recipe.
    client.log_text(run_id, recipe.model_copy(update={"register_as": None}).to_yaml(), RECIPE_FILE)


def _log_dataset(client: MlflowClient, run_id: str, source: BaseSource) -> None:
    if source.path:
        source_type = urlsplit(source.path).scheme or "local"
        source_json = json.dumps({"uri": source.path})
    else:  # Generated data.
        source_type, source_json = "code", json.dumps({"tags": {}})
    dataset = Dataset(
        name=Path(source.name).name,
        digest=source.fingerprint[:32],
        source_type=source_type,
        source=source_json,
    )
    client.log_inputs(run_id, [DatasetInput(dataset)])


def _complete_variant_runs(
    client: MlflowClient,
    parent: Run,
    comparison: Comparison,
    variant_directories: Sequence[tuple[Path, Path]],
) -> None:
    """Complete each unfinished variant run, and log its comparison with the best variant."""
    directories_by_name = {read_variant_result(pair[0]).name: pair for pair in variant_directories}
    leaderboard = {row.name: row for row in comparison.variant_rows}
    # MLflow lists the newest run first, so the best variant is created last.
    outcomes: list[VariantResult | VariantFailure] = [
        *comparison.failures,
        *reversed(comparison.results),
    ]
    for outcome in outcomes:
        directories = directories_by_name.get(outcome.name)
        run = get_or_create_variant_run(client, parent, outcome, is_cached=bool(directories))
        # An evaluate pod can be killed after it has finished the run.
        if run.info.status != "FINISHED" or isinstance(outcome, VariantFailure):
            complete_variant_run(client, run, outcome, directories)
        else:
            log_missing_metrics(client, run, outcome)
        if row := leaderboard.get(outcome.name):
            metrics = build_metrics(row.get_difference_metrics())
            client.log_batch(run.info.run_id, metrics, tags=[RunTag("verdict", row.get_verdict())])


def _log_best_variant(client: MlflowClient, parent: Run, best: VariantResult) -> None:
    run_id = parent.info.run_id
    client.set_tag(run_id, "leader", best.name)
    metric_names = (*best.intervals, f"val_{best.primary_metric}")
    client.log_batch(run_id, build_metrics({name: best.metrics[name] for name in metric_names}))
    client.set_tag(run_id, "beats_constant", str(best.beats_constant).lower())


def _log_refit(client: MlflowClient, parent: Run, refit_directory: Path) -> Run | None:
    """The refitted model has a run without metrics."""
    if not (name := read_summary(refit_directory, RefitOutcome).name):
        return None
    existing_runs = find_child_runs(client, parent, f"attributes.run_name = '{name}'")
    run = (
        existing_runs[0]
        if existing_runs
        else create_child_run(client, parent, name, {"refit": "true"})
    )
    log_model(client, run, refit_directory / MODEL_DIRECTORY)
    terminate_run(client, run, "FINISHED")
    return run


def _register_best_variant(
    client: MlflowClient, parent: Run, best: VariantResult, refit_run: Run | None, name: str
) -> str:
    description = (
        f"{best.name}, the best variant of the run {parent.info.run_name}. Compared with a "
        f"constant prediction, its {best.describe_constant_difference()}."
    )
    if refit_run:
        description += " After that measurement, it was refitted on the validation and test rows."
    run = refit_run or get_or_create_variant_run(client, parent, best, is_cached=True)
    return register_model(client, run, name, description)
