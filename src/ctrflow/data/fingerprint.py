"""Fingerprint a run's data by content, and verify the fingerprint when the data is read."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from ctrflow.artifacts.manifest import hash_json
from ctrflow.code_hash import get_code_version
from ctrflow.concurrency import map_in_threads
from ctrflow.config.base import is_url
from ctrflow.config.data import BaseSource, DataConfig
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.hive_partitions import parse_partitions
from ctrflow.data.io.locations import LocalFiles, Location
from ctrflow.data.io.reader import validate_files
from ctrflow.data.io.remote import open_url
from ctrflow.errors import InputError
from ctrflow.progress import report_progress
from ctrflow.resource_limits import count_threads

HASH_BLOCK_BYTES = 2 << 20


def fingerprint_data(
    data: DataConfig, location: Location, selection: ColumnSelection
) -> BaseSource:
    """Return `data` with the fingerprint of the files at `location`."""
    source, _ = fingerprint_files(data, location, selection)
    return source


def fingerprint_files(
    data: DataConfig, location: Location, selection: ColumnSelection
) -> tuple[BaseSource, list[str]]:
    """Return `data` with its fingerprint, and the hash of each file.

    Local files are first validated against `selection`, so that a wrong header fails early.
    """
    if data.path and location.is_direct:
        validate_files(location.find_local_files().tables, selection)
    file_hashes = _hash_files(location.list_source_files()) if data.path else []
    fingerprint = hash_json(file_hashes or data.generated_rows)
    settings = data.model_dump(include=set(DataConfig.model_fields))
    return BaseSource(**settings, fingerprint=fingerprint, code=get_code_version()), file_hashes


@contextmanager
def open_source(
    source: BaseSource,
    location: Location,
    scratch_parent: Path,
    generate_files: Callable[[int, Path], list[Path]],
) -> Iterator[LocalFiles]:
    """Yield the files of `source`. On exit, raise InputError if its fingerprint has changed.

    Without `source.path`, `generate_files(row_count, directory)` writes the data, and returns the
    path of the table followed by the paths of any side tables.
    """
    if not source.path:
        with tempfile.TemporaryDirectory(dir=scratch_parent) as scratch:
            table, *side_tables = generate_files(source.generated_rows or 0, Path(scratch))
            yield LocalFiles([table], side_tables, [])
    else:
        with open_files(source, location, scratch_parent) as files:
            yield files


@contextmanager
def open_files(
    source: BaseSource, location: Location, scratch_parent: Path
) -> Iterator[LocalFiles]:
    """Yield the files at `location`. On exit, raise InputError unless they match `source`."""
    with location.open_files(scratch_parent) as files:
        try:
            yield files
        except InputError:  # A concurrent write can cause any parse error: report the cause.
            _verify_fingerprint(source, files)
            raise
        _verify_fingerprint(source, files)


def compute_fingerprint(paths: Iterable[str]) -> str:
    """Return one hash of the contents of `paths`, which are local paths or URLs."""
    return hash_json(_hash_files(paths))


def _verify_fingerprint(source: BaseSource, files: LocalFiles) -> None:
    if compute_fingerprint(map(str, files.source_files)) != source.fingerprint:
        raise InputError(f"{source.path}: the data changed while it was being read")


def _hash_files(paths: Iterable[str]) -> list[str]:
    report_progress("hashing the data")
    return list(map_in_threads(_hash_source_file, paths, count_threads()))


def _hash_source_file(path: str) -> str:
    """Hash the file's content and the Hive partition values in `path`, which are columns too.

    A URL is read too, because its Last-Modified and ETag do not always change with its content.
    """
    content_hash = xxh3_128_hexdigest(b"".join(_hash_blocks(path)))
    partitions = parse_partitions(Path(path))
    return hash_json([content_hash, partitions]) if partitions else content_hash


def _hash_blocks(path: str) -> list[bytes]:
    """The blocks of a local file are read in parallel."""
    if is_url(path):
        with open_url(path) as stream:
            return list(map(xxh3_128_digest, iter(lambda: stream.read(HASH_BLOCK_BYTES), b"")))
    with Path(path).open("rb") as file:

        def hash_block(offset: int) -> bytes:
            return xxh3_128_digest(os.pread(file.fileno(), HASH_BLOCK_BYTES, offset))

        offsets = range(0, Path(path).stat().st_size, HASH_BLOCK_BYTES)
        return list(map_in_threads(hash_block, offsets, count_threads()))
