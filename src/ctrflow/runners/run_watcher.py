"""Print the progress of a cluster run until it ends."""

import time
from collections.abc import Sequence

from ctrflow.errors import CtrflowError
from ctrflow.runners.kfp_client import ClusterClient, TransientApiError
from ctrflow.runners.workflow_status import TaskStatus, is_cancelled, list_task_statuses

TERMINAL_STATES = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
INITIAL_POLL_SECONDS = 1.0
MAX_POLL_SECONDS = 15
POLL_BACKOFF_FACTOR = 1.25
MAX_FAILED_POLLS = 30


def wait_for_run(client: ClusterClient, run_id: str, variant_names: Sequence[str]) -> list[str]:
    """Print each change of a task's state, and return the run's errors: none if it succeeded."""
    printed_statuses: set[TaskStatus] = set()
    poll_seconds, failed_poll_count = INITIAL_POLL_SECONDS, 0
    while True:
        time.sleep(min(poll_seconds, MAX_POLL_SECONDS))
        poll_seconds = min(poll_seconds * POLL_BACKOFF_FACTOR, MAX_POLL_SECONDS)
        try:
            run, workflow = client.get_run(run_id), client.get_workflow(run_id)
        except CtrflowError as error:
            failed_poll_count += 1
            if isinstance(error, TransientApiError) and failed_poll_count <= MAX_FAILED_POLLS:
                continue
            raise CtrflowError(
                f"cannot poll run {run_id}, which may still be running: {error}"
            ) from error
        failed_poll_count = 0
        statuses = list_task_statuses(workflow, variant_names)
        for status in statuses:
            if status not in printed_statuses:
                printed_statuses.add(status)
                print(_format_status(status), flush=True)
                poll_seconds = INITIAL_POLL_SECONDS
        if run.state == "SUCCEEDED":
            return []
        if run.state in TERMINAL_STATES:
            if run.state == "CANCELED" or is_cancelled(workflow):
                return [f"run {run_id} was cancelled"]
            cause = workflow.get("status", {}).get("message") or (run.error and run.error.message)
            return _list_task_errors(statuses) or [
                f"run {run_id} ended in state {run.state}" + (f": {cause}" if cause else "")
            ]


def _format_status(status: TaskStatus) -> str:
    retry = f" (retry {status.attempt})" if status.attempt else ""
    cause = f": {status.error.splitlines()[0]}" if status.error else ""
    return f"{time.strftime('%H:%M:%S')} {status.name}{retry}: {status.state}{cause}"


def _list_task_errors(statuses: Sequence[TaskStatus]) -> list[str]:
    """Return the error of each task whose last attempt failed. A failed driver is retried too."""
    last_attempts = {status.name: status for status in statuses}
    started_names = {name for name in last_attempts if "-driver" not in name}
    return [
        f"{name} failed: {status.error}"
        for name, status in last_attempts.items()
        if status.error is not None
        and (name in started_names or name.replace("-driver", "") not in started_names)
    ]
