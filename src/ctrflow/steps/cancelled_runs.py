"""Terminate the MLflow runs of cancelled cluster runs, for which KFP starts no exit task.

Each run's exit task does this for its namespace. As a script, the module does it periodically.
"""

import hashlib
import logging
import time
from pathlib import Path
from typing import NoReturn

lazy from kubernetes import client, config

from ctrflow.tracking.parent_run import list_active_run_keys, terminate_active_runs

SERVICE_ACCOUNT_DIRECTORY = Path("/var/run/secrets/kubernetes.io/serviceaccount")
ACTIVE_WORKFLOW_SELECTOR = "workflows.argoproj.io/completed!=true"
RUN_ID_LABEL = "pipeline/runid"
TIMEOUT_SECONDS = 30
INTERVAL_SECONDS = 30


def read_cluster_id() -> str | None:
    """Hash this pod's namespace and its cluster's CA. Return None without a service account."""
    try:
        certificate = (SERVICE_ACCOUNT_DIRECTORY / "ca.crt").read_bytes()
        return hashlib.sha256(certificate + _read_namespace().encode()).hexdigest()[:32]
    except FileNotFoundError:
        return None


def try_terminate_cancelled_runs() -> None:
    """Mark KILLED each RUNNING run of this namespace whose workflow has ended. Log any error."""
    try:
        # A workflow precedes its MLflow run, so in this order a new run is never seen as ended.
        if (cluster_id := read_cluster_id()) and (run_keys := list_active_run_keys(cluster_id)):
            for run_key in run_keys - _list_active_run_ids():
                terminate_active_runs(
                    run_key, "KILLED", "the Kubeflow run was cancelled or deleted"
                )
    except Exception as error:  # Such as a service account that may not list workflows.
        logging.getLogger(__name__).warning("cannot check for cancelled runs: %s", error)


def poll_cancelled_runs() -> NoReturn:
    while True:
        time.sleep(INTERVAL_SECONDS)
        try_terminate_cancelled_runs()


def _list_active_run_ids() -> set[str]:
    config.load_incluster_config()
    workflows = client.CustomObjectsApi().list_namespaced_custom_object(
        "argoproj.io",
        "v1alpha1",
        _read_namespace(),
        "workflows",
        label_selector=f"{RUN_ID_LABEL},{ACTIVE_WORKFLOW_SELECTOR}",
        _request_timeout=TIMEOUT_SECONDS,
    )
    return {workflow["metadata"]["labels"][RUN_ID_LABEL] for workflow in workflows["items"]}


def _read_namespace() -> str:
    return (SERVICE_ACCOUNT_DIRECTORY / "namespace").read_text(encoding="utf-8")


if __name__ == "__main__":
    poll_cancelled_runs()
