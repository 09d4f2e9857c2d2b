"""Resolve a file, a directory, a glob, an archive or a URL to local files."""

import fnmatch
import glob
import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ctrflow.config.base import is_url
from ctrflow.data.io.archives import extract_members, is_archive
from ctrflow.data.io.remote import download_file, list_objects
from ctrflow.errors import InputError

SCRATCH_PREFIX = ".ctrflow-"
NON_DATA_NAME = re.compile(r"[._]|~\$|(readme|licen[cs]e)\b", re.IGNORECASE)
"""Hidden and metadata files, Excel's lock files, and documentation."""


class LocalFiles(NamedTuple):
    tables: list[Path]
    side_tables: list[Path]
    source_files: list[Path]
    """The files to fingerprint. An archive is listed instead of its members."""


class Location(NamedTuple):
    """The location of a table, which may consist of several files, and of its side tables."""

    path: str
    pattern: str | None = None
    """Selects files by name from a directory or an archive."""
    side_tables: Sequence[str] = ()
    """URLs, absolute paths, or paths relative to the directory of the data."""
    preferred_patterns: Sequence[str] = ()
    """Used if `pattern` is None, and ignored if no file matches."""
    file_range: tuple[int, int] | None = None
    """The start and stop index of a shard's files in the sorted list of files."""

    @property
    def is_direct(self) -> bool:
        """Whether the files can be read without a download or an extraction."""
        return not (is_archive(self.path) or any(map(is_url, (self.path, *self.side_tables))))

    def list_source_files(self) -> list[str]:
        """Return every path or URL that is read: the tables, followed by the side tables."""
        if is_archive(self.path):
            return [self.path, *filter(_is_absolute, self.side_tables)]
        if is_url(self.path):
            return self._list_urls()
        tables, first_table = self._find_tables()
        side_tables = (
            name if is_url(name) else self._find_side_table(name, first_table)
            for name in self.side_tables
        )
        return list(map(str, (*tables, *side_tables)))

    def find_local_files(self) -> LocalFiles:
        """Return the files of a location for which `is_direct` is true."""
        tables, first_table = self._find_tables()
        side_tables = [self._find_side_table(name, first_table) for name in self.side_tables]
        return LocalFiles(tables, side_tables, tables + side_tables)

    @contextmanager
    def open_files(self, scratch_parent: Path | None = None) -> Iterator[LocalFiles]:
        """Yield local files, downloaded and extracted under `scratch_parent` if necessary.

        In the message of an InputError, temporary paths are replaced with the original locations.
        """
        if self.is_direct:
            yield self.find_local_files()
            return
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=scratch_parent) as scratch:
            extraction_directory = Path(scratch, "extracted")
            sources = self.list_source_files()
            try:
                paths = [
                    download_file(source, Path(scratch)) if is_url(source) else Path(source)
                    for source in sources
                ]
                if is_archive(self.path):
                    yield self._extract_archive(paths, extraction_directory)
                else:
                    table_count = len(paths) - len(self.side_tables)
                    yield LocalFiles(paths[:table_count], paths[table_count:], paths)
            except InputError as error:
                message = str(error).replace(str(extraction_directory), self.path)
                message = re.sub(rf"{re.escape(scratch)}/(\w+)/", r"\1://", message)
                raise InputError(message) from error

    def _list_urls(self) -> list[str]:
        directory, _, name = self.path.rpartition("/")
        is_bucket_prefix = self.path.endswith("/") and not self.path.startswith("http")
        if is_bucket_prefix:
            objects = self._select_range(self._select_tables(list_objects(self.path)))
            table_urls = [f"{directory}/{relative_path}" for relative_path in objects]
        else:
            table_urls = [f"{directory}/{name}"]
        side_table_urls = [
            side_table if _is_absolute(side_table) else _join_url(directory, side_table)
            for side_table in self.side_tables
        ]
        return table_urls + side_table_urls

    def _find_tables(self) -> tuple[list[Path], Path]:
        """Return the tables in `file_range`, and the first table of the complete list."""
        path = Path(self.path)
        if path.is_dir():
            relative_paths = [file.relative_to(path) for file in path.rglob("*") if file.is_file()]
            tables = [path / relative_path for relative_path in self._select_tables(relative_paths)]
        elif path.exists():
            tables = [path] if path.is_file() else []
        else:
            tables = self._expand_glob()
        if not tables:
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        return self._select_range(tables), min(tables, key=_get_sort_key)

    def _expand_glob(self) -> list[Path]:
        """Files with a NON_DATA_NAME are returned only if nothing else matches."""
        matches = map(Path, glob.glob(self.path, recursive=True))  # noqa: PTH207
        files = [
            path for path in matches if path.is_file() and not self._is_side_table(path.absolute())
        ]
        return [file for file in files if not NON_DATA_NAME.match(file.name)] or files

    def _find_side_table(self, name: str, first_table: Path) -> Path:
        """Search the directory of `first_table`, then its ancestors up to the parent of `path`."""
        root = Path(re.split(r"[*?[]", self.path)[0])
        ancestors = [path for path in first_table.parents[1:] if path.is_relative_to(root.parent)]
        candidates = [directory / name for directory in (first_table.parent, *ancestors)]
        if match := next(filter(Path.is_file, candidates), None):
            return match
        hint = "; a side table's name is relative to the data, and ./NAME to the recipe"
        raise InputError(f"{candidates[0]}: no such file{'' if _is_absolute(name) else hint}")

    def _extract_archive(self, source_files: list[Path], directory: Path) -> LocalFiles:
        """Extract only the tables and side tables into `directory`.

        `source_files` is the archive, followed by the side tables that are outside it.
        """
        archive, *external_paths = source_files
        patterns = self._name_patterns

        def is_needed(member: Path) -> bool:
            is_table = not patterns or _matches_any(member, patterns)
            return self._is_side_table(member) or (is_table and _is_data_file(member))

        members = extract_members(archive, directory, is_needed)
        # If no member matches `preferred_patterns`, all data files are needed after all.
        if remaining := {file for file in self._select_tables(members) if not is_needed(file)}:
            extract_members(archive, directory, remaining.__contains__)
        external_names = filter(_is_absolute, self.side_tables)
        path_by_name = dict(zip(external_names, external_paths, strict=True))
        side_tables = [
            str(path_by_name[name].absolute()) if name in path_by_name else name
            for name in self.side_tables
        ]
        extracted = self._replace(path=str(directory), side_tables=side_tables)
        return extracted.find_local_files()._replace(source_files=source_files)

    @property
    def _name_patterns(self) -> Sequence[str]:
        return [self.pattern] if self.pattern else self.preferred_patterns

    def _select_range(self, files: list[Path]) -> list[Path]:
        files = sorted(files, key=_get_sort_key)
        return files[slice(*self.file_range)] if self.file_range else files

    def _is_side_table(self, file: Path) -> bool:
        """`file` is absolute, or relative to the data's directory."""
        for name in self.side_tables:
            if _is_absolute(name):
                if Path(self.path, file).resolve() == Path(name).resolve():
                    return True
            elif f"/{file}".endswith(f"/{posixpath.normpath(name).replace('../', '')}"):
                return True
        return False

    def _select_tables(self, relative_paths: list[Path]) -> list[Path]:
        """Select the tables among the files of a directory, an archive or a bucket prefix."""
        data_files = [
            path for path in relative_paths if _is_data_file(path) and not self._is_side_table(path)
        ]
        if matches := [path for path in data_files if _matches_any(path, self._name_patterns)]:
            return matches
        if self.pattern:
            raise InputError(f"{self.path}: contains no file that matches {self.pattern}")
        if not data_files:
            raise InputError(f"{self.path}: contains no data files")
        return data_files


def _is_data_file(relative_path: Path) -> bool:
    """Whether no component, other than a Hive partition, has a NON_DATA_NAME."""
    *directories, name = relative_path.parts or ["."]
    plain_directories = (directory for directory in directories if "=" not in directory)
    return not any(map(NON_DATA_NAME.match, [name, *plain_directories]))


def _matches_any(file: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatch(file.name.lower(), pattern.lower()) for pattern in patterns)


def _is_absolute(location: str) -> bool:
    return is_url(location) or Path(location).is_absolute()


def _join_url(directory: str, relative_path: str) -> str:
    scheme, _, path = directory.partition("://")
    return f"{scheme}://{posixpath.normpath(f'{path}/{relative_path}')}"


def _get_sort_key(file: Path) -> str:
    """Return a natural sort key, so that day_2 precedes day_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))
