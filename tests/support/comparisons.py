"""Compare saved models in this process, without MLflow."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from ctrflow.artifacts.manifest import MANIFEST_FILE, write_manifest
from ctrflow.serving.loader import find_task, load_predictor
from ctrflow.steps.gate import create_gate
from ctrflow.tasks.comparison import EvaluationData, LoadedModel


def save_model_data(package, weights_directory):
    """Write a model directory with only ctrflow's files, and return it."""
    directory = Path(tempfile.mkdtemp(dir=weights_directory.parent))
    data_directory = directory / "data" / package.predictor_type
    ignore_manifest = shutil.ignore_patterns(MANIFEST_FILE)
    for source in (package.encoder_directory, weights_directory):
        shutil.copytree(source, data_directory, ignore=ignore_manifest, dirs_exist_ok=True)
    write_manifest(data_directory, package.card)
    return directory


def remove_record(model_directory, file_name, package):
    """Make the model one that was saved without the record `file_name`."""
    (path,) = model_directory.glob(f"data/*/{file_name}")
    path.unlink()
    write_manifest(path.parent, package.card)
    return model_directory


def compare_directories(data, **model_directories):
    """Return the comparison and its results, by the keyword of each model."""
    paths = {name: next(path.glob("data/*")) for name, path in model_directories.items()}
    models = {name: LoadedModel(load_predictor(path), path) for name, path in paths.items()}
    comparison = find_task(next(iter(paths.values()))).compare_models(models, EvaluationData(data))
    return comparison, pd.DataFrame(comparison.build_results()).set_index("variant")


def run_gate(pipeline, champion_directory, challenger_directory):
    directory = pipeline.directory
    gate = create_gate(pipeline.recipe.task, directory / "sample", directory / "split")
    return gate(str(champion_directory), str(challenger_directory), directory / "unused")
