"""List a zip or tar archive, and extract selected members within a size limit."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ctrflow.errors import InputError
from ctrflow.progress import report_progress

ARCHIVE_EXTENSIONS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_MEMBERS = 100_000
MAX_EXPANSION_RATIO = 200
MIN_SIZE_LIMIT = 1 << 30
"""Extracted bytes are limited to this, or to MAX_EXPANSION_RATIO times the archive's size."""
MAX_SKIPPED_RATIO = 16
"""A tar member is decompressed even to be skipped. Its limit is this many times as high."""


def is_archive(location: str) -> bool:
    return location.lower().endswith(ARCHIVE_EXTENSIONS)


def extract_members(
    archive: Path, directory: Path, is_selected: Callable[[Path], bool]
) -> list[Path]:
    """Extract the selected files into `directory`. Return the paths of all files in the archive."""
    report_progress("extracting")
    directory.mkdir(exist_ok=True)
    paths: list[Path] = []
    extracted_bytes = skipped_bytes = 0
    is_zip = archive.suffix.lower() == ".zip"
    with _explain_errors(archive):
        limit = max(MIN_SIZE_LIMIT, MAX_EXPANSION_RATIO * archive.stat().st_size)
        for path, size, extract in (_iterate_zip if is_zip else _iterate_tar)(archive, directory):
            paths.append(path)
            if len(paths) > MAX_MEMBERS:
                raise InputError(f"{archive}: exceeds the limit of {MAX_MEMBERS:,} files")
            if selected := is_selected(path):
                extracted_bytes += size
            elif not is_zip:
                skipped_bytes += size
            if extracted_bytes > limit or skipped_bytes > MAX_SKIPPED_RATIO * limit:
                raise InputError(
                    f"{archive}: {path} ({size:,} bytes) exceeds the limit of {limit:,} extracted "
                    "bytes for an archive of this size; extract it, and pass the directory"
                )
            if selected:
                if size > (free_bytes := shutil.disk_usage(directory).free):
                    raise InputError(
                        f"{archive}: {path} needs {size:,} bytes, "
                        f"and the temporary directory has {free_bytes:,} free"
                    )
                extract()
    return paths


Member = tuple[Path, int, Callable[[], object]]
"""A file's path, its uncompressed size, and a function that extracts it."""


def _iterate_zip(archive: Path, directory: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as file:
        for member in file.infolist():
            if not member.is_dir():
                yield (
                    _validate_member_path(member.filename),
                    member.file_size,
                    partial(file.extract, member, directory),
                )


def _iterate_tar(archive: Path, directory: Path) -> Iterator[Member]:
    with tarfile.open(archive) as file:
        for member in file:
            if not member.isdir():
                extract = partial(file.extract, member, directory, filter="data")
                yield _validate_member_path(member.name), member.size, extract


def _validate_member_path(name: str) -> Path:
    if ".." in (path := Path(name.lstrip("/"))).parts:
        raise OSError(f"the member {name!r} is outside the archive's root")
    return path


@contextmanager
def _explain_errors(archive: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
        lzma.LZMAError,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{archive}: cannot be extracted: {cause}") from error
