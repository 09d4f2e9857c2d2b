"""Download the results of a cluster run from MLflow, in the layout that a local run writes."""

import re
import tempfile
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from ctrflow.artifacts.manifest import MANIFEST_FILE, read_verified_summary
from ctrflow.artifacts.run_directory import (
    PREDICTIONS_DIRECTORY,
    REPORT_FILES,
    check_run_directory,
    export_run,
)
from ctrflow.errors import InputError
from ctrflow.results.comparison import Comparison
from ctrflow.tracking.client import (
    SHORT_TIMEOUTS,
    TrackingError,
    get_redacted_tracking_uri,
    is_embedded,
    open_client,
)
from ctrflow.tracking.registry import LOGGED_MODEL_NAME, download_model
from ctrflow.tracking.run_operations import find_child_runs, find_parent_runs

REPORT_ARTIFACTS = (MANIFEST_FILE, *REPORT_FILES, PREDICTIONS_DIRECTORY)
CONNECTION_HINT = "set MLFLOW_TRACKING_URI to the URL at which this machine reaches the server"


class MissingResultsError(TrackingError):
    """The run has not reached its publish step."""


def check_download(output_directory: Path) -> None:
    """Raise unless MLflow responds and `output_directory` can receive a run's results."""
    check_run_directory(output_directory)
    if is_embedded():
        raise InputError(f"a cluster run's results are in MLflow: {CONNECTION_HINT}")
    with open_client(SHORT_TIMEOUTS, error_suffix=f"; {CONNECTION_HINT}") as client:
        client.search_experiments(max_results=1)


def download_run(run_id: str, output_directory: Path) -> Comparison:
    """Write the report, predictions and models of the Kubeflow run `run_id`."""
    if not re.fullmatch(r"[\w-]+", run_id):
        raise InputError(f"'{run_id}' is not a Kubeflow run id")
    with tempfile.TemporaryDirectory() as temporary_name, open_client() as client:
        if not (parents := find_parent_runs(client, run_id)):
            raise MissingResultsError(
                f"MLflow at {get_redacted_tracking_uri()} has no run for the Kubeflow run {run_id}"
            )
        report_directory = Path(temporary_name, "report")
        comparison = _download_report(client, parents[0], report_directory)
        finished_runs = find_child_runs(client, parents[0], "attributes.status = 'FINISHED'")
        model_directories = {
            run.info.run_name: download_model(
                f"runs:/{run.info.run_id}/{LOGGED_MODEL_NAME}",
                Path(temporary_name, run.info.run_id),
            )
            for run in finished_runs
        }
        export_run(report_directory, model_directories, output_directory)
    return comparison


def _download_report(client: MlflowClient, parent: Run, output_directory: Path) -> Comparison:
    names = {artifact.path for artifact in client.list_artifacts(parent.info.run_id)}
    if MANIFEST_FILE not in names:  # The publish step uploads it last.
        raise MissingResultsError(
            f"the MLflow run {parent.info.run_id} is {parent.info.status} and has no results"
        )
    output_directory.mkdir()
    for name in names.intersection(REPORT_ARTIFACTS):
        client.download_artifacts(parent.info.run_id, name, str(output_directory))
    return read_verified_summary(output_directory, Comparison)
