"""Save a variant as an MLflow pyfunc model."""

import shutil
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import cast

import mlflow.pyfunc
import pandas as pd
import yaml
from mlflow.models import Model, ModelSignature
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.utils.requirements_utils import warn_dependency_requirement_mismatches

from ctrflow.artifacts.manifest import FORMAT_VERSION, MANIFEST_FILE, write_manifest
from ctrflow.code_hash import PACKAGE_DIRECTORY
from ctrflow.environment import override_environment
from ctrflow.results.model_package import DATA_DIRECTORY, ModelPackage
from ctrflow.results.records import VariantResult

LOADER_MODULE = "ctrflow_loader"
BASE_REQUIREMENTS = ("joblib", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "xxhash")
# By default, MLflow copies the working directory's uv.lock and pyproject.toml into the model.
NO_UV_DETECTION = {"MLFLOW_UV_AUTO_DETECT": "false"}


def save_model(
    package: ModelPackage, result: VariantResult, weights_directory: Path, output_directory: Path
) -> None:
    """Write an MLflow model that bundles ctrflow's source, and so does not require ctrflow."""
    with tempfile.TemporaryDirectory() as temporary_name, override_environment(NO_UV_DETECTION):
        temporary_directory = Path(temporary_name)
        loader_path = temporary_directory / f"{LOADER_MODULE}.py"
        shutil.copyfile(Path(__file__).with_name("loader.py"), loader_path)
        archive_path = temporary_directory / "ctrflow.zip"
        _write_source_archive(archive_path)
        empty_data_directory = temporary_directory / package.predictor_type
        empty_data_directory.mkdir()
        mlflow.pyfunc.save_model(
            str(output_directory),
            loader_module=LOADER_MODULE,
            code_paths=[str(loader_path), str(archive_path)],
            data_path=str(empty_data_directory),
            signature=_build_signature(package),
            input_example=pd.DataFrame(package.input_example),
            pip_requirements=_list_requirements(package, result),
            metadata={"ctrflow_format": FORMAT_VERSION, "variant": result.name},
        )
    data_directory = output_directory / DATA_DIRECTORY / package.predictor_type
    ignore_manifest = shutil.ignore_patterns(MANIFEST_FILE)
    for directory in (package.encoder_directory, weights_directory):
        shutil.copytree(directory, data_directory, ignore=ignore_manifest, dirs_exist_ok=True)
    write_manifest(data_directory, package.card)
    _remove_build_dependencies(output_directory)
    _update_model_size(output_directory)


def preload_package_index() -> None:
    """Have MLflow index the installed packages, which takes most of a first `save_model`."""
    warn_dependency_requirement_mismatches(["numpy"])


def _remove_build_dependencies(model_directory: Path) -> None:
    """Remove MLflow's pins of this environment's pip and setuptools from python_env.yaml.

    The model's requirements do not depend on them, and a pinned version that the package index
    lacks, such as a vendor's build of pip, makes `mlflow models build-docker` fail.
    """
    path = model_directory / "python_env.yaml"
    environment = yaml.safe_load(path.read_bytes())
    del environment["build_dependencies"]
    path.write_text(yaml.safe_dump(environment, sort_keys=False), encoding="utf-8")


def _update_model_size(model_directory: Path) -> None:
    """Correct `model_size_bytes`, which MLflow computed before the weights were copied."""
    model = Model.load(model_directory)
    model.model_size_bytes = sum(
        path.stat().st_size for path in model_directory.rglob("*") if path.is_file()
    )
    model.save(model_directory / "MLmodel")


def _build_signature(package: ModelPackage) -> ModelSignature:
    # The model treats 17850, 17850.0 and "17850" as equal; a typed ColSpec would reject two.
    inputs = [ColSpec(AnyType(), name) for name in package.required_columns]
    inputs += [ColSpec(AnyType(), name, required=False) for name in package.optional_columns]
    outputs = [ColSpec(dtype, name) for name, dtype in package.output_types.items()]
    params = [
        ParamSpec(name, "long", default) for name, default in package.predict_parameters.items()
    ]
    param_schema = ParamSchema(params) if params else cast(ParamSchema, None)
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), param_schema)


def _list_requirements(package: ModelPackage, result: VariantResult) -> list[str]:
    """Return pip requirements, including the distribution of a plugin model."""
    versions = {
        "mlflow": mlflow.__version__,  # The installed distribution may be mlflow-skinny.
        # The image of the evaluate step has no PyTorch, so the train step records its version.
        "torch": str(result.training.resolved_hyperparameters["torch"]),
    }
    versions |= {name: version(name) for name in (*BASE_REQUIREMENTS, *package.pinned_requirements)}
    pinned_requirements = [f"{name}=={number}" for name, number in versions.items()]
    return [*pinned_requirements, *package.unpinned_requirements]


def _write_source_archive(path: Path) -> None:
    """Zip ctrflow's modules, with a fixed order and timestamp so that the bytes are repeatable."""
    with zipfile.ZipFile(path, "w") as archive:
        for source_path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
            entry = zipfile.ZipInfo(source_path.relative_to(PACKAGE_DIRECTORY.parent).as_posix())
            archive.writestr(entry, source_path.read_bytes(), zipfile.ZIP_DEFLATED)
