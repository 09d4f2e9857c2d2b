"""Connect to the MLflow store, and create and serve the embedded SQLite store."""

import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from requests import RequestException
from sqlalchemy.exc import SQLAlchemyError

from ctrflow.environment import (
    MLFLOW_ARTIFACTS_DIRECTORY,
    MLFLOW_DATABASE,
    MLFLOW_SECRET_PREFIX,
    TRACKING_URI,
    get_home_directory,
    get_prefixed_variables,
    is_in_pod,
    override_environment,
)
from ctrflow.errors import CtrflowError
from ctrflow.progress import report_progress
from ctrflow.tracking import NO_TELEMETRY

# With MLflow's defaults, a call to an unreachable server blocks for four minutes or longer.
DEFAULT_TIMEOUTS = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "60", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}
SHORT_TIMEOUTS = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "4", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}
# mlflow.store.db.utils logs the traceback of an error that it then raises.
LOG_LEVELS = {"mlflow": logging.WARNING, "mlflow.store.db.utils": logging.CRITICAL}
MAX_ERROR_LENGTH = 300
_CONFIGURATION_LOCK = threading.RLock()


class TrackingError(CtrflowError):
    """MLflow is unreachable, or rejected a request."""


def get_tracking_uri() -> str:
    return os.environ.get(TRACKING_URI) or f"sqlite:///{_get_database_path()}"


def get_redacted_tracking_uri() -> str:
    """Return the tracking URI without its user name and password."""
    return _redact_credentials(get_tracking_uri())


def is_embedded() -> bool:
    return not os.environ.get(TRACKING_URI)


def is_server() -> bool:
    return get_tracking_uri().startswith(("http://", "https://"))


def is_store_missing() -> bool:
    """Return whether the embedded store is selected and has not been created yet."""
    return is_embedded() and not _get_database_path().exists()


def get_artifact_location() -> str | None:
    """Return the artifact location for a new experiment, or None to use the store's default."""
    return _get_artifacts_directory().as_uri() if is_embedded() else None


@contextmanager
def open_client(
    timeouts: Mapping[str, str] = DEFAULT_TIMEOUTS, error_suffix: str = ""
) -> Iterator[MlflowClient]:
    """Yield a client, and convert MLflow's errors in the block to a one-line TrackingError.

    `timeouts` holds defaults for environment variables, which the user's values override.
    """
    if is_embedded() and is_in_pod():
        raise TrackingError(
            "pods need an MLflow server: set cluster.tracking_uri and compile again"
        )
    try:
        with _configure_mlflow(timeouts):
            if is_store_missing():
                _create_database()
            yield MlflowClient(get_tracking_uri())
    except (MlflowException, SQLAlchemyError, RequestException) as error:
        message = f"MLflow at {get_tracking_uri()}: {_describe_error(error)}{error_suffix}"
        raise TrackingError(_redact_credentials(message)) from error


def serve_ui(port: int) -> NoReturn:
    """Replace this process with an MLflow server for the store, bound to 127.0.0.1:`port`."""
    if is_store_missing():
        with _configure_mlflow({}):
            _create_database()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", "1"]
    command += ["--port", str(port), "--artifacts-destination", str(_get_artifacts_directory())]
    server_variables = {
        "MLFLOW_BACKEND_STORE_URI": get_tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    os.execve(sys.executable, command, os.environ | NO_TELEMETRY | server_variables)


def _describe_error(error: BaseException) -> str:
    """Return the root cause's message if it is an OSError, and otherwise that of `error`."""
    root_cause = error
    while root_cause.__context__:
        root_cause = root_cause.__context__
    message = str(root_cause if isinstance(root_cause, OSError) else error)
    return " ".join(message.split())[:MAX_ERROR_LENGTH]


def _redact_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


@contextmanager
def _configure_mlflow(default_variables: Mapping[str, str]) -> Iterator[None]:
    """Apply MLflow settings that exist only as process state, and restore that state on exit.

    The lock keeps one thread from saving another's temporary values as the previous state.
    """
    with _CONFIGURATION_LOCK, ExitStack() as stack:
        defaults = {**default_variables, "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
        unset_variables = {
            name: value for name, value in defaults.items() if name not in os.environ
        }
        credentials = get_prefixed_variables(MLFLOW_SECRET_PREFIX)
        stack.enter_context(override_environment(unset_variables | credentials | NO_TELEMETRY))
        if "MLFLOW_LOGGING_LEVEL" not in os.environ:
            for name, level in LOG_LEVELS.items():
                logger = logging.getLogger(name)
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(level)
        yield


def _get_database_path() -> Path:
    return get_home_directory() / MLFLOW_DATABASE


def _get_artifacts_directory() -> Path:
    return get_home_directory() / MLFLOW_ARTIFACTS_DIRECTORY


def _create_database() -> None:
    """Create the database atomically: a race or a kill during MLflow's migrations corrupts it."""
    report_progress("creating the MLflow store")
    home = get_home_directory()
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as temporary_directory:
        temporary_path = Path(temporary_directory, MLFLOW_DATABASE)
        # MlflowClient can neither set the default artifact root nor close its connections.
        store = SqlAlchemyStore(f"sqlite:///{temporary_path}", _get_artifacts_directory().as_uri())
        store.engine.dispose()
        with suppress(FileExistsError):
            _get_database_path().hardlink_to(temporary_path)
