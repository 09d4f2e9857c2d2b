"""Read the state of each task from the Argo workflow behind a Kubeflow run.

KFP's own task details name no variant and no error, and stop updating once Argo compresses the
workflow's nodes, which it does from about three variants on.
"""

import base64
import gzip
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

POD_NODE_NAME = re.compile(
    r".*?(?:iteration-iterations\((?P<iteration>\d+):.*)?\.(?P<step>[a-z-]+?)(?:-\d+)?"
    r"(?:(?:\(\d+\))?\.executor|(?P<driver>-driver))(?:\((?P<attempt>\d+)\))?"
)
EXIT_PREFIX = re.compile(r"^(?:main: )?(?:Error \(exit code 1\): )?")
FAILED_PHASES = ("Failed", "Error")
VARIANT_STEPS = ("train", "evaluate")
STARTUP_MESSAGES = ("", "PodInitializing", "ContainerCreating")


class TaskStatus(NamedTuple):
    name: str
    """The step, and the variant or shard if the step is in a loop."""
    attempt: int
    state: str
    error: str | None


def is_cancelled(workflow: Mapping[str, Any]) -> bool:
    """KFP cancels a run by setting its deadline to 0, and then reports it as FAILED."""
    return bool(workflow.get("spec", {}).get("activeDeadlineSeconds") == 0)


def list_task_statuses(
    workflow: Mapping[str, Any], variant_names: Sequence[str]
) -> list[TaskStatus]:
    """Return the status of each attempt of each task, in order of start time."""
    statuses = []
    for node in sorted(_read_nodes(workflow), key=lambda node: node.get("startedAt") or ""):
        match = POD_NODE_NAME.fullmatch(node["name"])
        if not match or node["type"] not in ("Pod", "Skipped"):
            continue
        has_failed = node["phase"] in FAILED_PHASES
        if node["phase"] == "Omitted" or (match["driver"] and not has_failed):
            continue
        name = match["step"] + (match["driver"] or "")
        if iteration := match["iteration"]:
            is_variant = match["step"] in VARIANT_STEPS
            name += f" {variant_names[int(iteration)] if is_variant else iteration}"
        error = EXIT_PREFIX.sub("", node.get("message", "")).strip() if has_failed else None
        statuses.append(TaskStatus(name, int(match["attempt"] or 0), _describe_state(node), error))
    return statuses


def _read_nodes(workflow: Mapping[str, Any]) -> list[dict[str, Any]]:
    status = workflow.get("status", {})
    if compressed_nodes := status.get("compressedNodes"):
        with suppress(gzip.BadGzipFile):  # Argo can be configured for another algorithm.
            return list(json.loads(gzip.decompress(base64.b64decode(compressed_nodes))).values())
    return list((status.get("nodes") or {}).values())


def _describe_state(node: Mapping[str, Any]) -> str:
    match node["phase"]:
        case "Skipped":
            return "cached"
        case "Succeeded":
            start, end = (datetime.fromisoformat(node[key]) for key in ("startedAt", "finishedAt"))
            return f"finished in {(end - start).total_seconds():,.0f} s"
        case "Pending" if node.get("message", "") not in STARTUP_MESSAGES:
            return f"waiting: {node['message']}"
        case "Pending" | "Running":
            return "running"
        case _:
            return "failed"
