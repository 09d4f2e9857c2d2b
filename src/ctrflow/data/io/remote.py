"""Read a source that is a URL: s3://, gs://, https:// or http://."""

import os
import shutil
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.fs

from ctrflow.config.base import is_url
from ctrflow.environment import STORAGE_SECRET_PREFIX, get_prefixed_variables
from ctrflow.errors import InputError
from ctrflow.progress import report_progress

CHUNK_BYTES = 8 << 20
TIMEOUT_SECONDS = 60


def download_file(url: str, directory: Path) -> Path:
    """Save `url` as `directory`/SCHEME/HOST/PATH, which keeps its partition directories."""
    report_progress("downloading")
    scheme, _, location = url.partition("://")
    parts = [part for part in location.split("/") if part not in ("", ".", "..")]
    path = directory.joinpath(scheme, *parts)
    with open_url(url) as stream:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file, CHUNK_BYTES)
    return path


def list_objects(url: str) -> list[Path]:
    """Return the objects under a bucket's prefix and under its `name=value` partitions."""
    with _explain_errors(url):
        filesystem, key = resolve_filesystem(url.rstrip("/"))
        entries = filesystem.get_file_info(pyarrow.fs.FileSelector(key))
    paths = [Path(entry.base_name) for entry in entries if entry.is_file]
    for name in (entry.base_name for entry in entries if not entry.is_file):
        if "=" in name:
            paths += (name / path for path in list_objects(f"{url.rstrip('/')}/{name}"))
    return paths


def resolve_filesystem(location: str) -> tuple[pyarrow.fs.FileSystem, str]:
    """Return the file system and path of an absolute path or a bucket URL, which is not escaped."""
    # Arrow reads credentials from the environment at each request, so they have to stay set.
    os.environ.update(get_prefixed_variables(STORAGE_SECRET_PREFIX))
    uri = quote(location, safe=":/") if is_url(location) else location
    filesystem, path = pyarrow.fs.FileSystem.from_uri(uri)
    return filesystem, path


@contextmanager
def open_url(url: str) -> Iterator[Any]:
    with _explain_errors(url):
        if url.startswith("http"):
            stream = urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS)
        else:
            filesystem, key = resolve_filesystem(url)
            stream = filesystem.open_input_stream(key, compression=None)
        with stream:
            yield stream
            # http.client does not raise for a short body that is read in chunks.
            if missing_bytes := getattr(stream, "length", None):
                raise OSError(
                    f"the body is {missing_bytes:,} bytes shorter than its Content-Length"
                )


@contextmanager
def _explain_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException, ValueError, pa.ArrowException) as error:
        raise InputError(f"{url}: cannot be read: {' '.join(str(error).split())}") from error
