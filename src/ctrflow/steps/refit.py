"""The refit step: save the best variant again, after continuing it on the held-out rows."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from ctrflow.artifacts.manifest import (
    create_atomic_directory,
    read_manifest,
    read_summary,
    write_manifest,
)
from ctrflow.config.variant import REFIT_SUFFIX
from ctrflow.errors import TrainingError
from ctrflow.results.comparison import Comparison
from ctrflow.results.records import MODEL_DIRECTORY
from ctrflow.results.release import RefitOutcome
from ctrflow.tasks.model_source import open_model_data
from ctrflow.tasks.recipe_loader import parse_recipe
from ctrflow.tasks.registry import get_task
from ctrflow.tracking.export import save_model


def run_refit(
    recipe_json: str,
    rows_directory: Path,
    splits_directory: Path,
    report_directory: Path,
    saved_model_directories: Sequence[Path],
    output_directory: Path,
) -> None:
    """A refit that is not possible leaves only a note, and the evaluated model is deployed."""
    recipe, results = parse_recipe(recipe_json), read_summary(report_directory, Comparison).results
    with create_atomic_directory(output_directory) as directory:
        if not (recipe.has_refit and results):
            write_manifest(directory, RefitOutcome(name=None, note=""))
            return
        best, name = results[0], results[0].name + REFIT_SUFFIX
        by_name = {
            read_manifest(path)["summary"].get("name"): path for path in saved_model_directories
        }
        with (
            open_model_data(by_name[best.name] / MODEL_DIRECTORY) as model_data,
            tempfile.TemporaryDirectory(dir=directory.parent) as scratch,
        ):
            try:
                package, weights = (
                    get_task(recipe.task)
                    .get_refit_step()
                    .refit_model(
                        recipe, model_data, rows_directory, splits_directory, Path(scratch)
                    )
                )
            except TrainingError as error:
                outcome = RefitOutcome(name=None, note=f"skipped, because {error}")
            else:
                result = best.model_copy(update={"name": name})
                save_model(package, result, weights, directory / MODEL_DIRECTORY)
                note = f"{name} also trained on the held-out rows, and has no metrics"
                outcome = RefitOutcome(name=name, note=note)
        write_manifest(directory, outcome, note=outcome.note)
