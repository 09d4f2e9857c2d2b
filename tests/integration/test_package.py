"""The import graph of the package, and the contents of its wheel."""

import subprocess
import sys
import zipfile

import pytest

from ctrflow.code_hash import get_image_tag
from tests.support.paths import REPOSITORY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "excluded_libraries"),
    [
        ("cli.app", {"torch", "kfp", "mlflow", "pyarrow", "pydantic"}),
        ("runners.pipeline_run", {"torch", "matplotlib"}),
        (
            "tasks.classification.distributed_training",
            {"kfp", "mlflow", "matplotlib", "sklearn", "yaml", "scipy"},
        ),
        ("serving.batch", {"kfp", "mlflow", "matplotlib", "sklearn", "scipy"}),
        ("serving.recommend", {"kfp", "mlflow", "matplotlib", "sklearn", "scipy"}),
        ("tasks.recommendation.training", {"kfp", "mlflow", "matplotlib", "sklearn", "yaml"}),
        ("tasks.recommendation.preprocessing", {"torch"}),
        ("tasks.skills.preprocessing", {"torch"}),
        ("tasks.skills.evaluation", {"torch"}),
        ("steps.evaluate", {"torch"}),
        ("report.page", {"torch", "kfp", "mlflow"}),
    ],
)
def test_module_does_not_import_libraries_that_it_does_not_need(module, excluded_libraries):
    script = f"import sys, ctrflow.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not excluded_libraries.intersection(loaded)


@pytest.mark.slow
def test_training_does_not_import_torch_dynamo(encoded):
    """It costs seconds per variant. Optimizer classes and meta tensor arithmetic import it."""
    script = f"""
import pathlib, sys
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.training import train_variant
for model in ("xdeepfm", "dcnv2", "dcn-mix", "autoint"):
    settings = dict(model=model, embedding_dim=2, train=dict(max_epochs=1), explain=dict(rows=8))
    train_variant(pathlib.Path({str(encoded)!r}), Variant(**settings))
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "torch._dynamo" not in loaded


@pytest.mark.slow
def test_every_benchmark_is_importable():
    """No other test runs them. Each imports the library that it compares with only on use."""
    names = [f"benchmarks.{path.stem}" for path in (REPOSITORY / "benchmarks").glob("*.py")]
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_wheel_has_one_import_name_its_data_files_and_the_same_image_tag(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    names = wheel.namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"ctrflow"}
    assert {
        "ctrflow/components/train.py",
        "ctrflow/image_inputs/Dockerfile",
        "ctrflow/pipelines/recipes/demo.yaml",
        "ctrflow/report/templates/report.html",
        "ctrflow/tasks/skills/report/templates/section.html",
    } <= set(names)

    # An installed wheel must refer to the images that its checkout builds.
    wheel.extractall(tmp_path)

    def compute_image_tag():
        script = tmp_path / "ctrflow" / "code_hash.py"
        return subprocess.check_output([sys.executable, "-I", script], text=True).strip()

    tags = [compute_image_tag()]
    assert tags == [get_image_tag()]
    for name in (
        "cli/app.py",
        "components/train.py",
        "image_inputs/constraints.txt",
        "image_inputs/Dockerfile",
    ):
        with (tmp_path / "ctrflow" / name).open("a") as file:
            file.write("# Edited.\n")
        tags.append(compute_image_tag())
    assert len(set(tags)) == 5
