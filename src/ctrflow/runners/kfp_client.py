"""Start and query runs on a Kubeflow Pipelines cluster."""

import json
import logging
import os
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import kfp
from kfp.client import ServiceAccountTokenVolumeCredentials
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from ctrflow.config.base import reject_url_credentials
from ctrflow.config.recipe import Recipe
from ctrflow.errors import CtrflowError, InputError
from ctrflow.runners.compiler import compile_recipe
from ctrflow.steps.parameters import serialize_parameter

TOKEN_VARIABLE, COOKIE_VARIABLE = "CTRFLOW_KFP_TOKEN", "CTRFLOW_KFP_COOKIE"
TIMEOUT_SECONDS = 30
MAX_ERROR_LENGTH = 500
STANDARD_CRON_FIELD_COUNT = 5


class TransientApiError(CtrflowError):
    """The API is unreachable or overloaded."""


class _TimeoutClient(kfp.Client):  # type: ignore[misc]
    """Adds request timeouts, for which `kfp.Client` has no parameter."""

    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        """Send one request. The base method retries for 25 s, then raises without the cause."""
        return self._healthz_api.healthz_service_get_healthz(_request_timeout=TIMEOUT_SECONDS)

    def get_run(self, run_id: str) -> Any:
        return self._run_api.run_service_get_run(run_id=run_id, _request_timeout=TIMEOUT_SECONDS)

    def get_json(self, path: str) -> dict[str, Any]:
        """Return fields that KFP's generated models omit, or {} if the body is not an object."""
        body = self._run_api.api_client.call_api(
            path,
            "GET",
            response_type="object",
            auth_settings=["Bearer"],
            _return_http_data_only=True,
            _request_timeout=TIMEOUT_SECONDS,
        )
        return body if isinstance(body, dict) else {}


class ClusterClient:
    """A connection to the API at `host`. API errors are raised as one-line CtrflowErrors."""

    def __init__(
        self,
        host: str,
        namespace: str | None = None,
        token_file: Path | None = None,
        ca_file: Path | None = None,
    ) -> None:
        if not reject_url_credentials(host).startswith(("http://", "https://")):
            raise InputError(f"--host must start with https:// or http://, got '{host}'")
        self.host, self.namespace = host.rstrip("/"), namespace
        token, credentials = _read_header_variable(TOKEN_VARIABLE), None
        if token_file:
            _validate_header(token_file.read_text(encoding="utf-8").strip(), str(token_file))
            # These credentials reread the file for each request, as mounted tokens are rotated.
            token, credentials = None, ServiceAccountTokenVolumeCredentials(str(token_file))
        logging.getLogger("urllib3").setLevel(logging.ERROR)
        with (
            self._translate_errors(),
            warnings.catch_warnings(action="ignore", category=FutureWarning),
        ):
            self._client = _TimeoutClient(
                host=self.host,
                namespace=namespace or "kubeflow",
                existing_token=token,
                credentials=credentials,
                cookies=_read_header_variable(COOKIE_VARIABLE),
                ssl_ca_cert=ca_file and str(ca_file),
            )
            # The submission requests have no timeout, so this also serves as a probe.
            health = self._client.get_json("/apis/v2beta1/healthz")
        tag = health.get("tag_name") or health.get("apiServerTagName") or ""  # The API's; the UI's.
        self.backend_version = match[0] if (match := re.search(r"\d+\.\d+\.\d+", tag)) else None

    def start_run(self, recipe: Recipe) -> str:
        """Start a run, and return its id. KFP's client prints its URL."""
        with self._prepare_submission(recipe) as arguments:
            return str(self._client.run_pipeline(**arguments).run_id)

    def create_recurring_run(self, recipe: Recipe, cron_expression: str) -> str:
        """Schedule runs that do not overlap, and return the recurring run's URL."""
        if len(cron_expression.split()) == STANDARD_CRON_FIELD_COUNT:
            cron_expression = f"0 {cron_expression}"  # KFP would read the first field as seconds.
        with self._prepare_submission(recipe) as arguments:
            recurring_run = self._client.create_recurring_run(
                **arguments, cron_expression=cron_expression, max_concurrency=1, no_catchup=True
            )
        return f"{self.host}/#/recurringrun/details/{recurring_run.recurring_run_id}"

    def get_run(self, run_id: str) -> Any:
        with self._translate_errors():
            return self._client.get_run(run_id)

    def get_workflow(self, run_id: str) -> dict[str, Any]:
        """Return the run's Argo workflow, or {} if the backend does not provide it."""
        with self._translate_errors():
            try:
                run = self._client.get_json(f"/apis/v1beta1/runs/{run_id}")
            except ApiException as error:
                if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.NOT_IMPLEMENTED):
                    raise
                return {}
        return dict(json.loads(run.get("pipeline_runtime", {}).get("workflow_manifest") or "{}"))

    @contextmanager
    def _prepare_submission(self, recipe: Recipe) -> Iterator[dict[str, Any]]:
        """Compile `recipe` and create its experiment. Yield the arguments for KFP's client."""
        with tempfile.TemporaryDirectory() as temporary_directory, self._translate_errors():
            pipeline_path = Path(temporary_directory, "pipeline.yaml")
            compile_recipe(recipe, pipeline_path)
            experiment = self._client.create_experiment(recipe.experiment, namespace=self.namespace)
            if not experiment.experiment_id:
                raise CtrflowError(
                    f"--host {self.host} is not a Kubeflow Pipelines API; if it is a login page, "
                    f"set {COOKIE_VARIABLE} or {TOKEN_VARIABLE}"
                )
            # enable_caching stays unset: True would override the steps that disable caching.
            yield {
                "experiment_id": experiment.experiment_id,
                "job_name": recipe.name,
                "pipeline_package_path": str(pipeline_path),
                "params": {"recipe": serialize_parameter(recipe)},
            }

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except ApiException as error:
            if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                cause = (
                    f"check the token ({TOKEN_VARIABLE} or --token-file) or {COOKIE_VARIABLE}, "
                    "and --namespace"
                )
            else:
                cause = _parse_server_message(error)
            is_permanent = HTTPStatus.BAD_REQUEST <= error.status < HTTPStatus.TOO_MANY_REQUESTS
            error_class = CtrflowError if is_permanent else TransientApiError
            raise error_class(f"{self.host} returned HTTP {error.status}: {cause}") from error
        except HTTPError as error:
            reason = getattr(error, "reason", error)
            raise TransientApiError(f"cannot connect to {self.host}: {reason}") from error


def _read_header_variable(name: str) -> str | None:
    return _validate_header(os.environ.get(name, "").strip(), name) or None


def _validate_header(value: str, source: str) -> str:
    """Reject a value that the HTTP library would quote in its error."""
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"the credential in {source} must be one line of printable ASCII")
    return value


def _parse_server_message(error: Any) -> str:
    try:
        message = json.loads(error.body)["message"]
    except TypeError, ValueError, KeyError:
        message = error.reason
    return " ".join(str(message).split())[:MAX_ERROR_LENGTH]
