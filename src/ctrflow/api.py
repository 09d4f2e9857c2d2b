"""The public Python API. Dependencies are imported on use, which keeps `import ctrflow` fast."""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctrflow.errors import CtrflowError

if TYPE_CHECKING:
    import pandas as pd


def run(
    recipe: str | Path,
    data: Any = None,
    *,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> "pd.DataFrame":
    """Execute `ctrflow run`, and return its results.csv, with the directory in `attrs["out"]`.

    `data` is a path, a URL, a DataFrame or an Arrow table. `settings` takes dotted keys, as
    `--set` does. Any failure raises CtrflowError.
    """
    from ctrflow.artifacts.run_directory import get_default_run_directory
    from ctrflow.environment import INPUTS_DIRECTORY, get_home_directory
    from ctrflow.tasks.recipe_loader import load_recipe

    with tempfile.TemporaryDirectory() as temporary_directory:
        overrides = list((settings or {}).items())
        if not isinstance(data, str | Path | None):
            from ctrflow.data.io.memory_writer import store_rows

            data = store_rows(data, get_home_directory() / INPUTS_DIRECTORY)
            overrides.append(("data.file", None))
        if data:
            overrides.append(("data.path", str(data)))
        # The round trip converts paths to strings and tuples to lists, as parsed YAML has them.
        json_overrides = json.loads(json.dumps(overrides, default=str))
        resolved_recipe = load_recipe(str(recipe), json_overrides)
        output_directory = Path(out or get_default_run_directory(resolved_recipe.name))
        recipe_path = Path(temporary_directory, "recipe.yaml")
        recipe_path.write_text(resolved_recipe.to_yaml(), encoding="utf-8")
        arguments = ["run", str(recipe_path), f"--out={output_directory}"]
        # A subprocess, because the runner forks and a notebook has threads and an event loop.
        process = subprocess.run(
            [sys.executable, "-P", "-m", "ctrflow", *arguments], stderr=subprocess.PIPE, text=True
        )
    if process.returncode:
        lines = [line.removeprefix("error: ") for line in process.stderr.splitlines()]
        raise CtrflowError("\n".join(lines) or f"the run exited with status {process.returncode}")
    return read_results(output_directory)


def evaluate(
    models: str | Path | Sequence[str | Path],
    data: Any,
    *,
    out: str | Path | None = None,
    experiment: str = "ctrflow",
) -> "pd.DataFrame":
    """Execute `ctrflow evaluate`, and return its results.csv, as `run` does.

    `data` is a path, a URL, a DataFrame or an Arrow table. For skill rankers, tables in memory
    are a dict with `postings`, and `labels` or `applicants`. Each note on the rows is a warning.
    """
    from ctrflow.artifacts.run_directory import get_default_run_directory
    from ctrflow.serving.evaluation import evaluate_models

    sources = [models] if isinstance(models, str | Path) else models
    output_directory = Path(out or get_default_run_directory("evaluate"))
    for note in evaluate_models(list(map(str, sources)), data, output_directory, experiment).notes:
        warnings.warn(note, stacklevel=2)
    return read_results(output_directory)


def read_results(out: str | Path) -> "pd.DataFrame":
    """Read the results.csv in `out`: one row per variant, sorted by validation score."""
    import pandas as pd

    from ctrflow.artifacts.run_directory import RESULTS_FILE

    results = pd.read_csv(Path(out, RESULTS_FILE), index_col="variant")
    results.attrs["out"] = str(out)
    return results


def load_model(source: str | Path) -> Any:
    """Load a model directory, the best variant of a run directory, or a models:/ or runs:/ URI.

    The result is a `ctrflow.tasks.predictor.Predictor`. Its methods beyond `predict`, such as
    `probabilities` and `recommend`, depend on the task.
    """
    from ctrflow.serving import loader

    return loader.load_model(source)
