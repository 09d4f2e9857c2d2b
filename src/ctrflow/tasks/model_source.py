"""Resolve a path or a URI to the files of a saved model."""

import csv
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctrflow.artifacts.manifest import MANIFEST_FILE
from ctrflow.artifacts.run_directory import MODELS_DIRECTORY, RESULTS_FILE
from ctrflow.config.base import is_model_uri
from ctrflow.errors import InputError
from ctrflow.results.model_package import DATA_DIRECTORY


@contextmanager
def open_model_data(source: str | Path) -> Iterator[Path]:
    """Yield the `data/<predictor type>` directory of the model at `source`.

    That is a model directory, a run directory (its best variant), or a models:/ or runs:/ URI.
    """
    if is_model_uri(str(source)):
        from ctrflow.tracking.registry import download_model  # Loads MLflow.

        with tempfile.TemporaryDirectory() as download_directory:
            yield _find_data(download_model(str(source), Path(download_directory)))
    else:
        yield _find_data(Path(source))


def _find_data(directory: Path) -> Path:
    if (directory / RESULTS_FILE).is_file():
        directory = _find_best_model(directory)
    for manifest_path in directory.glob(f"{DATA_DIRECTORY}/*/{MANIFEST_FILE}"):
        return manifest_path.parent
    raise InputError(f"{directory} is not a model directory, a run directory or a models:/ URI")


def _find_best_model(run_directory: Path) -> Path:
    results_path, models_directory = run_directory / RESULTS_FILE, run_directory / MODELS_DIRECTORY
    with results_path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if row.get("verdict") == "leader":
                return models_directory / row["variant"]
    raise InputError(
        f"{results_path} has no row with verdict=leader; pass a directory in {models_directory}"
    )
