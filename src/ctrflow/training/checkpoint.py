"""Save a trainer's state, so that a retry of the same step can resume."""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pyarrow.fs
import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ctrflow import environment
from ctrflow.artifacts.manifest import hash_json, read_manifest
from ctrflow.code_hash import get_code_version
from ctrflow.config.base import is_url
from ctrflow.data.io.remote import resolve_filesystem

State = tuple[dict[str, Tensor], dict[str, Any]]
"""Tensors, and JSON-serializable metadata."""


@dataclass(frozen=True)
class Checkpoint:
    """A safetensors file in a local directory or a bucket. A corrupt one counts as absent."""

    directory: str
    name: str = "trainer"

    @classmethod
    def from_variant(cls, encoded: Path, variant: BaseModel, *labels: object) -> Self | None:
        """Return the checkpoint for this data, variant and code, if checkpoints are enabled.

        `labels` distinguish the trainers of one step.
        """
        if not (location := os.environ.get(environment.CHECKPOINTS, "").rstrip("/")):
            return None
        settings = variant.model_dump_json(exclude={"train": {"checkpoint_seconds"}})
        key = hash_json([get_code_version(), read_manifest(encoded)["fingerprint"], settings])
        root = location if is_url(location) else Path(location).absolute()
        return cls(f"{root}/{key[:32]}", "-".join(map(str, ["trainer", *labels])))

    def with_label(self, label: object) -> Self:
        """Return another checkpoint of the same step, which `remove_all` also deletes."""
        return replace(self, name=f"{self.name}-{label}")

    def save(self, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> None:
        """Replace the checkpoint atomically. A failure is logged, and training continues."""
        filesystem, directory = resolve_filesystem(self.directory)
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        metadata_json = json.dumps(metadata)
        header = {"metadata": metadata_json, "checksum": _compute_checksum(tensors, metadata_json)}
        path = f"{directory}/{self.name}"
        try:
            if is_url(self.directory):
                # An upload is atomic. A move in S3 is a copy, which is limited to 5 GB.
                with tempfile.TemporaryDirectory() as scratch_directory:
                    save_file(tensors, local_path := f"{scratch_directory}/upload", header)
                    pyarrow.fs.copy_files(local_path, path, destination_filesystem=filesystem)
            else:
                filesystem.create_dir(directory)
                with tempfile.TemporaryDirectory(dir=directory) as scratch_directory:
                    save_file(tensors, local_path := f"{scratch_directory}/{self.name}", header)
                    filesystem.move(local_path, path)
        except (OSError, SafetensorError) as error:
            logging.getLogger(__name__).warning("no checkpoint was saved: %s", error)

    def load(self) -> State | None:
        filesystem, directory = resolve_filesystem(self.directory)
        if not filesystem.get_file_info(path := f"{directory}/{self.name}").is_file:
            return None
        try:
            with tempfile.TemporaryDirectory() as scratch_directory:
                if is_url(self.directory):
                    local_path = f"{scratch_directory}/download"
                    pyarrow.fs.copy_files(path, local_path, source_filesystem=filesystem)
                    path = local_path
                with safe_open(path, "pt") as file:
                    tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                    header = file.metadata() or {}
        except (FileNotFoundError, SafetensorError):
            return None
        metadata_json = header.get("metadata", "")
        if header.get("checksum") != _compute_checksum(tensors, metadata_json):
            return None
        return tensors, json.loads(metadata_json)

    def remove_all(self) -> None:
        """Delete the checkpoints of all of the step's trainers."""
        filesystem, directory = resolve_filesystem(self.directory)
        with suppress(OSError):
            filesystem.delete_dir(directory)


def _compute_checksum(tensors: Mapping[str, Tensor], metadata_json: str) -> str:
    digest = hashlib.sha256(metadata_json.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
