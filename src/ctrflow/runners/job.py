"""One execution of a step: its cache key, its input for KFP's executor and its output record."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ctrflow.artifacts.manifest import (
    MANIFEST_FILE,
    hash_file,
    hash_json,
    is_intact,
    read_manifest,
)
from ctrflow.errors import CtrflowError
from ctrflow.runners.resources import ResourceAllocation
from ctrflow.runners.spec_parser import NamedValues, Step

RECORD_FILE = "task.json"
EXECUTOR_OUTPUT_FILE = "executor_output.json"
KFP_UI_ARTIFACT_TYPES = ("system.Metrics", "system.ClassificationMetrics", "system.HTML")
"""Outputs that only the Kubeflow UI reads. They have no manifest."""


class JobError(CtrflowError):
    """A job did not produce its outputs."""


class JobId(NamedTuple):
    """Identifies a job within a run."""

    step_name: str
    loop_item: Any = None
    """The loop's item, for a step inside a loop."""
    variant_name: str | None = None
    """The name of the variant, for a step inside the loop over variants."""


@dataclass(frozen=True)
class Job:
    id: JobId
    step: Step
    parameters: NamedValues
    artifacts: NamedValues

    def compute_cache_key(self, code_version: str) -> str:
        """Hash the code, the parameters and the input artifacts' content, but not their paths."""
        fingerprints = {name: _read_fingerprints(value) for name, value in self.artifacts.items()}
        return hash_json([code_version, self.step.source_code, self.parameters, fingerprints])[:32]

    def build_executor_input(self, output_directory: Path) -> dict[str, Any]:
        """Return KFP's `ExecutorInput`, with each output artifact under `output_directory`."""
        inputs = {name: _build_artifact_list(name, value) for name, value in self.artifacts.items()}
        outputs = {
            name: _build_artifact_list(name, output_directory / name, artifact_type)
            for name, artifact_type in self.step.output_types.items()
        }
        output_file = output_directory / EXECUTOR_OUTPUT_FILE
        return {
            "inputs": {"parameterValues": self.parameters, "artifacts": inputs},
            "outputs": {"artifacts": outputs, "outputFile": str(output_file)},
        }

    def write_record(self, output_directory: Path, cache_key: str) -> None:
        """Verify that `output_directory` has every declared output, and write RECORD_FILE."""
        artifact_names = [
            name
            for name, artifact_type in self.step.output_types.items()
            if artifact_type not in KFP_UI_ARTIFACT_TYPES
        ]
        output_file = output_directory / EXECUTOR_OUTPUT_FILE
        try:
            parameters = json.loads(output_file.read_bytes()).get("parameterValues")
            for name in artifact_names:
                read_manifest(output_directory / name)
        except (OSError, CtrflowError) as error:
            raise JobError(f"step {self.step.name} did not write its outputs: {error}") from error
        output_file.unlink()
        record = {"parameters": parameters or {}, "artifacts": artifact_names}
        record["checksum"] = _compute_checksum(output_directory, cache_key, record)
        (output_directory / RECORD_FILE).write_text(json.dumps(record), encoding="utf-8")


LogCallback = Callable[[str], None]
Backend = Callable[[Job, ResourceAllocation, Path, LogCallback], Awaitable[None]]
"""Runs a job into an output directory and forwards its log lines. Raises JobError on failure."""


def read_outputs(directory: Path, cache_key: str, verify_files: bool = True) -> NamedValues | None:
    """Return the outputs in `directory`, or None if they are corrupt or have another cache key."""
    try:
        record = json.loads((directory / RECORD_FILE).read_bytes())
        if record.pop("checksum") != _compute_checksum(directory, cache_key, record):
            return None
        artifacts = {name: directory / name for name in record["artifacts"]}
        if verify_files and not all(map(is_intact, artifacts.values())):
            return None
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return None
    return artifacts | dict(record["parameters"])


def list_artifacts(outputs: NamedValues) -> list[Path]:
    """Return the artifact directories among a job's `outputs`."""
    return [value for value in outputs.values() if isinstance(value, Path)]


def _compute_checksum(directory: Path, cache_key: str, record: NamedValues) -> str:
    manifest_hashes = [hash_file(directory / name / MANIFEST_FILE) for name in record["artifacts"]]
    return hash_json([cache_key, record, manifest_hashes])


def _read_fingerprints(artifact: Path | list[Path]) -> Any:
    if isinstance(artifact, list):
        return [_read_fingerprints(path) for path in artifact]
    return read_manifest(artifact)["fingerprint"]


def _build_artifact_list(
    name: str, artifact: Path | list[Path], artifact_type: str = "system.Artifact"
) -> dict[str, Any]:
    paths = artifact if isinstance(artifact, list) else [artifact]
    return {
        "artifacts": [
            {"name": name, "uri": str(path), "type": {"schemaTitle": artifact_type}}
            for path in paths
        ]
    }
