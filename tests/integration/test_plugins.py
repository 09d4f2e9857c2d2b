"""The example plugin, installed by pip, in each stage from training to serving."""

import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest

from ctrflow.testing.planted_data import PLANTED_COLUMNS, generate_planted_rows
from tests.support.commands import run_installed_ctrflow
from tests.support.plugins import EXAMPLE_PLUGIN

pytestmark = pytest.mark.slow

RECIPE = {
    "data": {"path": "rows.csv"},
    "columns": PLANTED_COLUMNS,
    "models": ["fm", "fwfm"],
    "dims": [4],
    "grid": {"network.fwfm.rank": [2, "full"]},
    "train": {"device": "cpu", "step": "static", "learning_rate": 0.01},
}
PLUGIN_VARIANTS = {"fwfm-d4-fwfm.rank=2-s0", "fwfm-d4-fwfm.rank=full-s0"}
PYFUNC_SCRIPT = """
import sys, mlflow.pyfunc, pandas
rows = pandas.read_csv("rows.csv", keep_default_na=False).drop(columns="label")
mlflow.pyfunc.load_model(sys.argv[1]).predict(rows).to_parquet("served.parquet")
"""


@pytest.fixture
def site_directory(tmp_path):
    directory = tmp_path / "site"
    options = ["--no-index", "--no-build-isolation", "--disable-pip-version-check", "--quiet"]
    run_python(tmp_path, "-m", "pip", "install", *options, "--target", directory, EXAMPLE_PLUGIN)
    return directory


@pytest.fixture
def variables(site_directory):
    """The environment variables of a process that has the plugin."""
    paths = filter(None, [str(site_directory), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths), "MLFLOW_DISABLE_TELEMETRY": "true"}


def run_python(directory, *arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_example_plugin_passes_its_tests(tmp_path, variables):
    arguments = ["-m", "pytest", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/pytest"]
    output = run_python(EXAMPLE_PLUGIN, *arguments, OMP_NUM_THREADS="1", **variables)
    assert re.search(r"=+ \d\d passed in ", output)


def test_plugin_is_trained_cached_reported_saved_and_served(tmp_path, site_directory, variables):
    def run_recipe(output_name):
        """Return the variants that were cached, and each variant's test log loss."""
        result = run_installed_ctrflow(
            tmp_path, "run", "recipe.json", "--out", output_name, **variables
        )
        assert result.returncode == 0, result.stderr
        cached = set(re.findall(r"^ok (\S+-s0) +cached", result.stdout, re.MULTILINE))
        results = pd.read_csv(tmp_path / output_name / "results.csv", index_col="variant")
        assert set(results.index) == {"fm-d4-s0", *PLUGIN_VARIANTS}
        assert results["auroc"].min() > 0.9
        return cached, results["logloss"].sort_index()

    generate_planted_rows().to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "recipe.json").write_text(json.dumps(RECIPE))
    cached, losses = run_recipe("first")
    assert cached == set()
    assert losses.is_unique
    report = (tmp_path / "first" / "report.html").read_text()
    assert re.search(r"fwfm[^<]*: field pair weights", report)

    assert run_recipe("unchanged")[0] == {"fm-d4-s0", *PLUGIN_VARIANTS}

    variant = "fwfm-d4-fwfm.rank=2-s0"
    model_directory = tmp_path / "first" / "models" / variant
    assert "ctrflow-fwfm==0.1.0" in (model_directory / "requirements.txt").read_text().split()
    run_python(tmp_path, "-c", PYFUNC_SCRIPT, model_directory, **variables)
    expected = pd.read_parquet(tmp_path / "first" / "predictions" / f"{variant}.parquet")
    served = pd.read_parquet(tmp_path / "served.parquet")["probability"].to_numpy()
    assert served[expected["row"]] == pytest.approx(expected["probability"].to_numpy(), abs=1e-6)

    without_plugin = run_installed_ctrflow(
        tmp_path, "predict", model_directory, "rows.csv", "--out", "scores.csv"
    )
    assert (without_plugin.returncode, without_plugin.stderr) == (
        1,
        "error: model 'fwfm' requires the plugin ctrflow-fwfm==0.1.0, which is not installed\n",
    )

    layer_path = site_directory / "ctrflow_fwfm" / "layer.py"
    layer_path.write_text(layer_path.read_text().replace("0.1 * torch", "0.25 * torch"))
    cached, edited_losses = run_recipe("edited")
    assert cached == {"fm-d4-s0"}
    assert set(losses.index[losses != edited_losses]) == PLUGIN_VARIANTS
