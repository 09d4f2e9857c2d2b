"""Step outputs: directories that are created atomically, each described by a manifest."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from xxhash import xxh3_128

from ctrflow.concurrency import map_in_threads
from ctrflow.config.validation import describe_validation_error
from ctrflow.errors import InputError
from ctrflow.resource_limits import count_threads

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
MAPPABLE_SUFFIX = ".arrow"


def hash_file(path: Path) -> str:
    """Saved models depend on SHA-256. They have no Arrow file, which gets a faster hash."""
    with path.open("rb") as file:
        digest = xxh3_128 if path.suffix == MAPPABLE_SUFFIX else "sha256"
        return hashlib.file_digest(file, digest).hexdigest()


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_files(directory: Path) -> dict[str, str]:
    """Return the hash of every file under `directory`, by relative path."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    names = (path.relative_to(directory).as_posix() for path in paths)
    digests = map_in_threads(hash_file, paths, count_threads())
    return dict(zip(names, digests, strict=True))


@contextmanager
def create_atomic_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, which is renamed to `path` if the block succeeds."""
    temporary_directory = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    temporary_directory.mkdir(parents=True)
    try:
        yield temporary_directory
        temporary_directory.rename(path)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def write_manifest(directory: Path, summary: BaseModel, **hints: object) -> None:
    """Write the manifest of a complete `directory`, with a fingerprint of its files and `summary`.

    The fingerprint excludes `hints`: `note` is shown in the terminal, and `working_bytes` is the
    memory for dense linear algebra that a job which reads the directory needs.
    """
    summary_json = summary.model_dump(mode="json")
    manifest = {
        "format": FORMAT_VERSION,
        "fingerprint": _compute_fingerprint(directory, summary_json),
        "summary": summary_json,
    } | hints
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest), encoding="utf-8")


def read_manifest(directory: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((directory / MANIFEST_FILE).read_bytes())
        is_newer_format = manifest["format"] > FORMAT_VERSION
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{directory} is corrupt or incomplete: cannot read {MANIFEST_FILE}: {error}"
        ) from error
    if is_newer_format:
        raise InputError(
            f"{directory} was written by a newer ctrflow (format {manifest['format']}); "
            f"this version reads formats up to {FORMAT_VERSION}"
        )
    return manifest


def read_summary[Summary: BaseModel](directory: Path, summary_class: type[Summary]) -> Summary:
    return summary_class.model_validate(read_manifest(directory)["summary"])


def is_intact(directory: Path) -> bool:
    """Return whether the files and the summary of `directory` match its fingerprint."""
    manifest = read_manifest(directory)
    return manifest.get("fingerprint") == _compute_fingerprint(directory, manifest.get("summary"))


def read_verified_summary[Summary: BaseModel](
    directory: Path, summary_class: type[Summary]
) -> Summary:
    """Verify the fingerprint of `directory`, and return its summary."""
    if not is_intact(directory):
        raise InputError(
            f"{directory} is corrupt: its files do not match the fingerprint in {MANIFEST_FILE}"
        )
    try:
        return read_summary(directory, summary_class)
    except ValidationError as error:
        cause = describe_validation_error(error, summary_class)
        raise InputError(f"{directory} was written by a newer ctrflow: {cause}") from error


def _compute_fingerprint(directory: Path, summary: object) -> str:
    """Hash `summary` and the files, excluding the manifest and hidden files such as .DS_Store."""
    file_hashes = {
        name: digest
        for name, digest in hash_files(directory).items()
        if name != MANIFEST_FILE and not any(part.startswith(".") for part in name.split("/"))
    }
    return hash_json([file_hashes, summary])
