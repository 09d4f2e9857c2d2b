"""The report step: write the HTML page, results.csv, the resolved recipe and the predictions."""

import shutil
import warnings
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import matplotlib

from ctrflow.artifacts.manifest import create_atomic_directory, write_manifest
from ctrflow.artifacts.run_directory import (
    PREDICTIONS_DIRECTORY,
    RECIPE_FILE,
    REPORT_FILE,
    RESULTS_FILE,
    TUNED_RECIPE_FILE,
)
from ctrflow.config.recipe import Recipe
from ctrflow.data.io.writer import write_rows
from ctrflow.progress import report_progress
from ctrflow.report.comparison_figures import draw_comparison_figures
from ctrflow.report.layout import render_svg
from ctrflow.report.section import SECTION_TEMPLATE, Section
from ctrflow.report.style import RC_PARAMS
from ctrflow.report.template import load_template
from ctrflow.results.comparison import Comparison
from ctrflow.results.leaderboard import compare_variants
from ctrflow.results.records import METRICS, PREDICTIONS_FILE, read_variant_result


def write_report[TaskRecipe: Recipe](
    recipe: TaskRecipe,
    build_section: Callable[[TaskRecipe, Path, Sequence[Path]], Section],
    profile_directory: Path,
    evaluation_directories: Sequence[Path],
    output_directory: Path,
) -> None:
    """Compare the evaluated variants, and write the report to `output_directory`.

    `build_section` receives `recipe`, `profile_directory` and the evaluation directories of the
    successful variants, best first.
    """
    report_progress("drawing")
    directory_by_name = {read_variant_result(path).name: path for path in evaluation_directories}
    comparison = compare_variants(recipe.list_result_keys(), directory_by_name)
    ranked = {result.name: directory_by_name[result.name] for result in comparison.results}
    section = build_section(recipe, profile_directory, list(ranked.values()))
    results = [section.updated_results.get(result.name, result) for result in comparison.results]
    comparison = comparison.model_copy(
        update={"results": results, "row_counts": section.row_counts}
    )

    with create_atomic_directory(output_directory) as directory:
        predictions_directory = directory / PREDICTIONS_DIRECTORY
        predictions_directory.mkdir()
        for name, evaluation_directory in ranked.items():
            destination = predictions_directory / f"{name}.parquet"
            shutil.copyfile(evaluation_directory / PREDICTIONS_FILE, destination)
        (directory / REPORT_FILE).write_text(render_page(comparison, section), encoding="utf-8")
        (directory / RECIPE_FILE).write_text(_format_recipe(section.recipe), encoding="utf-8")
        if tuned := next((result for result in comparison.results if result.training.trials), None):
            tuned_recipe = section.recipe.narrow_to(tuned, tuned.training.best_trial.settings)
            (directory / TUNED_RECIPE_FILE).write_text(_format_recipe(tuned_recipe), "utf-8")
        for name, table in section.tables.items():
            write_rows([table], directory / name)
        comparison.write_csv(directory / RESULTS_FILE)
        write_manifest(directory, comparison)


def render_page(comparison: Comparison, section: Section) -> str:
    """Return the report as one self-contained HTML document."""
    data_path = section.recipe.data.path
    return load_template(section.template_directory, SECTION_TEMPLATE).render(
        comparison=comparison,
        recipe=section.recipe,
        recipe_yaml=_format_recipe(section.recipe),
        row_counts=section.row_counts,
        source_name=Path(data_path).name if data_path else "generated data",
        metric_definitions=METRICS,
        figures=_render_figures(comparison, section),
        get_model_style=section.get_model_style,
        **section.template_variables,
    )


def _render_figures(comparison: Comparison, section: Section) -> dict[str, str]:
    if not comparison.results:
        return {}
    figures = chain(draw_comparison_figures(comparison, section.get_model_style), section.figures)
    with matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings():
        # Missing glyphs do not matter: the browser renders the SVG's text with its fonts.
        warnings.filterwarnings("ignore", "Glyph")
        return {name: render_svg(figure) for name, figure in figures}


def _format_recipe(recipe: Recipe) -> str:
    """Clear `register_as`, so that rerunning the saved recipe registers no new model version."""
    return recipe.model_copy(update={"register_as": None}).to_yaml()
