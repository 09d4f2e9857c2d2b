"""Log a saved model to MLflow, register it, and download it by URI."""

import re
from pathlib import Path

import mlflow.artifacts
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.exceptions import MlflowException

from ctrflow.tracking.client import TrackingError, get_tracking_uri, is_store_missing, open_client

LOGGED_MODEL_NAME = "model"
RUN_MODEL_URI = re.compile(rf"runs:/+(?P<run_id>[^/]+)/{LOGGED_MODEL_NAME}/?")
MODEL_URI = re.compile(
    r"models:(?://[^/]*)?/+(?P<name>[^/]+?)(?:/(?P<version>[^/]+)|@(?P<alias>[^/@]+))?/*"
)
"""Matches models:/NAME/VERSION, models:/NAME@ALIAS and models:/MODEL_ID."""


def log_model(client: MlflowClient, run: Run, model_directory: Path) -> str:
    """Upload `model_directory` as `runs:/RUN_ID/model`, with the parameters of `run`.

    Return the model's id. If `run` already has a model, upload nothing.
    """
    run_id = run.info.run_id
    run = client.get_run(run_id)
    if model_id := get_model_id(run):
        return model_id
    model = client.create_logged_model(
        run.info.experiment_id,
        LOGGED_MODEL_NAME,
        source_run_id=run_id,
        tags={"variant": run.info.run_name},
        params=run.data.params,
    )
    client.log_model_artifacts(model.model_id, str(model_directory))
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    return str(model.model_id)


def register_model(client: MlflowClient, run: Run, name: str, description: str) -> str:
    """Register the model of `run` under `name`, at most once, and return the version."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    run_id = run.info.run_id
    for version in client.search_model_versions(f"run_id = '{run_id}'"):
        if version.name == name:
            return str(version.version)
    model_id = get_model_id(client.get_run(run_id))
    artifact_location = client.get_logged_model(model_id).artifact_location
    version = client.create_model_version(
        name, artifact_location, run_id, description=description, model_id=model_id
    )
    return str(version.version)


def download_model(uri: str, output_directory: Path) -> Path:
    """Download the model at a models:/ or runs:/ URI, and return its local directory."""
    if is_store_missing():
        raise TrackingError(
            f"{uri}: no MLflow store found; set MLFLOW_TRACKING_URI or CTRFLOW_HOME"
        )
    with open_client() as client:
        path = mlflow.artifacts.download_artifacts(
            _resolve_model_uri(client, uri),
            dst_path=str(output_directory),
            tracking_uri=get_tracking_uri(),
        )
    return Path(path)


def _resolve_model_uri(client: MlflowClient, uri: str) -> str:
    """Return the artifact location of `uri`.

    `download_artifacts` resolves a models:/ URI with the global tracking URI, not with `client`.
    """
    if match := RUN_MODEL_URI.fullmatch(uri):
        model_id = get_model_id(client.get_run(match["run_id"]))
        uri = f"models:/{model_id}" if model_id else uri
    if not uri.startswith("models:/"):
        return uri
    if not (match := MODEL_URI.fullmatch(uri)):
        raise TrackingError(
            f"invalid model URI '{uri}': expected models:/NAME/VERSION or models:/NAME@ALIAS"
        )
    name = match["name"]
    if match["alias"]:
        version = client.get_model_version_by_alias(name, match["alias"]).version
    elif match["version"]:
        version = _resolve_version(client, name, match["version"])
    else:
        return str(client.get_logged_model(name).artifact_location)
    return _resolve_model_uri(client, client.get_model_version_download_uri(name, version))


def _resolve_version(client: MlflowClient, name: str, selector: str) -> str:
    """Return the version number for `selector`: a number, `latest` or the name of a stage."""
    if selector.isdigit():
        return selector
    versions = [
        int(version.version)
        for version in client.get_registered_model(name).latest_versions
        if selector.lower() in ("latest", version.current_stage.lower())
    ]
    if not versions:
        raise TrackingError(f"the registered model '{name}' has no version '{selector}'")
    return str(max(versions))


def get_model_id(run: Run) -> str:
    """Return the id of the model that `run` logged, or an empty string."""
    outputs = run.outputs
    return str(outputs.model_outputs[0].model_id) if outputs and outputs.model_outputs else ""
