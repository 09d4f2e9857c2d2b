"""The environment variables that runners pass to steps, and the layout of CTRFLOW_HOME."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

TRACKING_URI = "MLFLOW_TRACKING_URI"
RUN_KEY = "CTRFLOW_RUN_KEY"
"""Identifies one pipeline run in all of its steps."""
CHECKPOINTS = "CTRFLOW_CHECKPOINTS"
"""A directory or bucket URL that outlives a step. If unset, training saves no checkpoint."""
CHECKPOINT_SECONDS = "CTRFLOW_CHECKPOINT_SECONDS"
"""`train.checkpoint_seconds`, which as a step parameter would enter the cache key."""
IN_POD = "CTRFLOW_IN_POD"
"""Set where steps share no disk, so that results leave the run only through MLflow."""
REQUIRE_GPU = "CTRFLOW_REQUIRE_GPU"
"""Set in a pod that requested a GPU, where `train.device: auto` must not select the CPU."""
RETRIES = "CTRFLOW_RETRIES"
"""`cluster.retries`, in the steps whose last failure is recorded as the variant's result."""
STORAGE_SECRET_PREFIX, MLFLOW_SECRET_PREFIX = "CTRFLOW_STORAGE_", "CTRFLOW_MLFLOW_"
"""Prefixes that hide a secret's AWS_* and GOOGLE_* keys from KFP's launcher, which would use
them instead of its own credentials for the pipeline's artifacts."""

CACHE_DIRECTORY, CHECKPOINTS_DIRECTORY, LOGS_DIRECTORY = "cache", "checkpoints", "logs"
INPUTS_DIRECTORY = "inputs"
"""Holds the DataFrames and Arrow tables that were passed to `ctrflow.run`."""
MLFLOW_DATABASE, MLFLOW_ARTIFACTS_DIRECTORY = "mlflow.db", "mlartifacts"


def get_home_directory() -> Path:
    return Path(os.environ.get("CTRFLOW_HOME") or ".ctrflow").expanduser().absolute()


def is_in_pod() -> bool:
    return bool(os.environ.get(IN_POD))


def get_prefixed_variables(prefix: str) -> dict[str, str]:
    """Return the environment variables whose names start with `prefix`, without that prefix."""
    return {
        name.removeprefix(prefix): value
        for name, value in os.environ.items()
        if name.startswith(prefix)
    }


@contextmanager
def override_environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set the environment variables in `values`, and restore their previous state on exit."""
    previous = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
