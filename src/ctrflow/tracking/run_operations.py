"""Queries and updates that parent runs and variant runs share."""

import getpass
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, ViewType

from ctrflow.artifacts.manifest import hash_json

EXPERIMENT_TAG = "ctrflow"
RUN_KEY_TAG = "ctrflow.run_key"
PARENT_RUN_TAG = "mlflow.parentRunId"
SOURCE_TAG, USER_TAG = "mlflow.source.name", "mlflow.user"
NAME_HASH_TAG, NUMBER_TAG = "ctrflow.name_hash", "ctrflow.number"
"""On a parent run: they number the runs of one name."""
CLUSTER_TAG = "ctrflow.cluster"
"""On a parent run: identifies the Kubernetes cluster and namespace of its pipeline run."""
DATA_KEY_TAG = "ctrflow.data_key"
"""On a parent run: a hash of the data and of the settings that encode it."""
FAILED_DATA_KEY_TAG = "ctrflow.failed_data_key"
"""On the run of a variant whose train step failed: its parent's DATA_KEY_TAG."""
ERROR_TAG = "error"
MAX_PARAMETER_LENGTH = 500
MAX_ERROR_LENGTH = 1000


def find_runs(
    client: MlflowClient, condition: str, view_type: int = ViewType.ACTIVE_ONLY
) -> list[Run]:
    """Return the runs that match `condition`, newest first, in the experiments ctrflow has used."""
    experiments = client.search_experiments(filter_string=f"tags.{EXPERIMENT_TAG} = 'true'")
    experiment_ids = [experiment.experiment_id for experiment in experiments]
    return client.search_runs(experiment_ids, condition, view_type)


def find_parent_runs(client: MlflowClient, run_key: str) -> list[Run]:
    return find_runs(client, f"tags.`{RUN_KEY_TAG}` = '{run_key}'")


def find_child_runs(client: MlflowClient, parent: Run, condition: str) -> list[Run]:
    """Return the children of `parent` that match `condition`, in MLflow's search syntax."""
    query = f"tags.`{PARENT_RUN_TAG}` = '{parent.info.run_id}' and {condition}"
    return client.search_runs([parent.info.experiment_id], query)


def create_top_level_run(
    client: MlflowClient, experiment_id: str, name: str, source: str, tags: Mapping[str, str]
) -> Run:
    """Create a run named `name`, or `name-2` and so on if the experiment has earlier ones."""
    name_hash = hash_json(name)[:16]  # MLflow's search syntax cannot quote every name.
    condition = f"tags.`{NAME_HASH_TAG}` = '{name_hash}'"
    latest_runs = client.search_runs([experiment_id], condition, ViewType.ALL, max_results=1)
    number = int(latest_runs[0].data.tags[NUMBER_TAG]) + 1 if latest_runs else 1
    tags = {**tags, NAME_HASH_TAG: name_hash, NUMBER_TAG: str(number), SOURCE_TAG: source}
    with suppress(OSError):  # A container's UID may have no user name.
        tags[USER_TAG] = getpass.getuser()
    return client.create_run(
        experiment_id, run_name=f"{name}-{number}" if number > 1 else name, tags=tags
    )


def create_child_run(client: MlflowClient, parent: Run, name: str, tags: Mapping[str, str]) -> Run:
    """Create a run under `parent`, with the parent's source and user."""
    inherited = {
        key: value for key, value in parent.data.tags.items() if key in (SOURCE_TAG, USER_TAG)
    }
    tags = {**tags, **inherited, PARENT_RUN_TAG: parent.info.run_id}
    return client.create_run(parent.info.experiment_id, run_name=name, tags=tags)


def terminate_run(client: MlflowClient, run: Run, status: str, error: str = "") -> None:
    """Set the final `status` of `run`, and set or clear its error tag."""
    if error:
        client.set_tag(run.info.run_id, ERROR_TAG, error[:MAX_ERROR_LENGTH])
    elif ERROR_TAG in run.data.tags:  # Set by a failed step that has since been rerun.
        client.delete_tag(run.info.run_id, ERROR_TAG)
    client.set_terminated(run.info.run_id, status)


def build_params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(name, str(value)[:MAX_PARAMETER_LENGTH]) for name, value in values.items()]


def build_metrics(
    values: Mapping[str, float], step: int = 0, model_id: str | None = None
) -> list[Metric]:
    timestamp_ms = int(time.time() * 1000)
    return [
        Metric(name, float(value), timestamp_ms, step, model_id=model_id)
        for name, value in values.items()
    ]
