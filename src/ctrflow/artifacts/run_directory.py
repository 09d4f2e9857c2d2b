"""The output directory of a run, in which ctrflow replaces only files that it wrote."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from ctrflow.artifacts.manifest import MANIFEST_FILE, hash_file, hash_files
from ctrflow.errors import InputError

REPORT_FILE = "report.html"
RESULTS_FILE = "results.csv"
RECIPE_FILE = "recipe.yaml"
TUNED_RECIPE_FILE = "tuned.yaml"
SEGMENT_RESULTS_FILE = "segments.csv"
REPORT_FILES = (REPORT_FILE, RESULTS_FILE, RECIPE_FILE, TUNED_RECIPE_FILE, SEGMENT_RESULTS_FILE)
"""The last two are optional."""
PREDICTIONS_DIRECTORY = "predictions"
MODELS_DIRECTORY = "models"
TEMPORARY_FILE = ".ctrflow-partial"
INDEX_FILE = ".ctrflow-files.json"
"""Lists the files that ctrflow wrote to the directory."""

FileIndex = set[tuple[str, str]]
"""Pairs of a relative path and a content hash."""


def get_default_run_directory(recipe_name: str) -> Path:
    return Path("runs", f"{recipe_name}-{datetime.now():%Y%m%d-%H%M%S}")


def check_run_directory(
    run_directory: Path, file_names: Iterable[str] = (REPORT_FILE, RESULTS_FILE, RECIPE_FILE)
) -> None:
    """Raise InputError if `run_directory` is not writable, or has a user's file in `file_names`."""
    ancestor = next(path for path in (run_directory, *run_directory.parents) if path.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise InputError(f"{ancestor} is not a writable directory; choose another --out")
    replaceable_names = {name for name, _ in _find_unmodified_files(run_directory)}
    for name in file_names:
        if (run_directory / name).exists() and name not in replaceable_names:
            raise InputError(
                f"{run_directory / name} was edited, or not written by ctrflow, "
                "and this run would replace it; choose another --out"
            )


def export_run(
    report_directory: Path, model_directories: Mapping[str, Path], run_directory: Path
) -> None:
    """Replace an earlier run's files with the report step's output and each variant's model.

    Files that the user added to `run_directory` or edited are preserved.
    """
    source_directories = {"": report_directory}
    for variant_name, directory in model_directories.items():
        source_directories[f"{MODELS_DIRECTORY}/{variant_name}/"] = directory
    hashes, source_paths = {}, {}
    for prefix, directory in source_directories.items():
        for name, digest in hash_files(directory).items():
            hashes[prefix + name] = digest
            source_paths[prefix + name] = directory / name
    del hashes[MANIFEST_FILE]

    check_run_directory(run_directory, hashes)
    run_directory.mkdir(parents=True, exist_ok=True)
    previous_files = _find_unmodified_files(run_directory)
    # Index the files of both runs first, so that an interruption leaves no file unindexed.
    _write_index(run_directory, previous_files | set(hashes.items()))
    for name, _ in previous_files:
        _delete_with_empty_parents(run_directory, name)
    for name in hashes:
        target_path = run_directory / name
        target_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_paths[name], run_directory / TEMPORARY_FILE).replace(target_path)


def _find_unmodified_files(run_directory: Path) -> FileIndex:
    """Return the entries of INDEX_FILE whose file is inside `run_directory` and is unchanged."""
    try:
        index = TypeAdapter(FileIndex).validate_json((run_directory / INDEX_FILE).read_bytes())
    except OSError, ValueError:
        return set()
    return {
        (name, digest)
        for name, digest in index
        if (run_directory / name).resolve().is_relative_to(run_directory.resolve())
        and (run_directory / name).is_file()
        and hash_file(run_directory / name) == digest
    }


def _write_index(run_directory: Path, index: FileIndex) -> None:
    temporary_path = run_directory / TEMPORARY_FILE
    temporary_path.write_text(json.dumps(sorted(index)), encoding="utf-8")
    temporary_path.replace(run_directory / INDEX_FILE)


def _delete_with_empty_parents(run_directory: Path, name: str) -> None:
    (run_directory / name).unlink()
    with suppress(OSError):  # rmdir fails at the first directory that is not empty.
        for parent in Path(name).parents[:-1]:
            (run_directory / parent).rmdir()
