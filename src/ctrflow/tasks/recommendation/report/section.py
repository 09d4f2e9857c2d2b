"""The report section of recommenders."""

from collections.abc import Sequence
from pathlib import Path

from ctrflow.artifacts.manifest import read_summary
from ctrflow.report.section import Section
from ctrflow.tasks.recommendation.models.naecf.user_gains import add_user_gains
from ctrflow.tasks.recommendation.recipe import RecommendRecipe
from ctrflow.tasks.recommendation.records import Profile, Result
from ctrflow.tasks.recommendation.report.figures import draw_figures
from ctrflow.tasks.recommendation.report.panels import ERROR_BIN_LABELS, get_model_style


def build_section(
    recipe: RecommendRecipe, profile_directory: Path, evaluation_directories: Sequence[Path]
) -> Section:
    """`evaluation_directories` are those of the successful variants, best first."""
    profile = read_summary(profile_directory, Profile)
    results = [read_summary(path, Result) for path in evaluation_directories]
    names = [result.variant.name for result in results]
    directory_by_name = dict(zip(names, evaluation_directories, strict=True))
    results = [add_user_gains(result, directory_by_name) for result in results]
    best_by_model: dict[str, Result] = {}
    for result in results:
        best_by_model.setdefault(result.variant.model, result)
    best_per_model = list(best_by_model.values())
    return Section(
        recipe=recipe.with_resolved_columns(profile.sample_summary.columns),
        row_counts=profile.get_counts(),
        template_directory=Path(__file__).with_name("templates"),
        template_variables={
            "profile": profile,
            "results": results,
            "best_per_model": best_per_model,
            "error_bin_labels": ERROR_BIN_LABELS,
        },
        figures=draw_figures(best_per_model),
        get_model_style=get_model_style,
        updated_results={
            result.variant.name: result.to_variant_result()
            for result in results
            if result.diagnostics.gains
        },
    )
