"""The report section of click models."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.artifacts.manifest import read_summary
from ctrflow.artifacts.run_directory import SEGMENT_RESULTS_FILE
from ctrflow.data.io.partitions import read_part
from ctrflow.data.schema import GROUP, PROBABILITY, ROW, SPLIT
from ctrflow.data.synthetic import PLANTED_INTERACTIONS, generate_click_log
from ctrflow.metrics.classification import RocCurve
from ctrflow.report.section import Section
from ctrflow.results.records import PREDICTIONS_FILE
from ctrflow.tasks.classification.evaluation import build_scored_rows
from ctrflow.tasks.classification.preprocessing import Profile
from ctrflow.tasks.classification.recipe import ClassifyRecipe
from ctrflow.tasks.classification.records import EvaluatedClassifier
from ctrflow.tasks.classification.report.figures import draw_figures, select_best
from ctrflow.tasks.classification.report.style import CLICK_COLOR, NON_CLICK_COLOR, get_model_style
from ctrflow.tasks.classification.segment_metrics import build_record_batch, measure_segments
from ctrflow.tasks.classification.segments import SEGMENTS_FILE


def build_section(
    recipe: ClassifyRecipe, profile_directory: Path, evaluation_directories: Sequence[Path]
) -> Section:
    """`evaluation_directories` are those of the successful variants, best first."""
    profile = read_summary(profile_directory, Profile)
    results = [read_summary(path, EvaluatedClassifier) for path in evaluation_directories]
    oracle_auroc = None
    if recipe.data.generated_rows and evaluation_directories:
        oracle_auroc = _compute_oracle_auroc(recipe.data.generated_rows, evaluation_directories[0])
    segment_records = list(
        _measure_test_segments(profile_directory, results, evaluation_directories)
    )
    return Section(
        recipe=recipe.with_resolved_columns(profile.sample.columns),
        row_counts=profile.get_row_counts(),
        template_directory=Path(__file__).with_name("templates"),
        template_variables={
            "profile": profile,
            "results": results,
            "best_per_model": select_best(results),
            "segment_records": segment_records,
            "oracle_auroc": oracle_auroc,
            "planted_interactions": PLANTED_INTERACTIONS,
            "class_colors": {"clicks": CLICK_COLOR, "non-clicks": NON_CLICK_COLOR},
        },
        figures=draw_figures(results),
        get_model_style=get_model_style,
        tables={SEGMENT_RESULTS_FILE: build_record_batch(segment_records)}
        if segment_records
        else {},
    )


def _measure_test_segments(
    profile_directory: Path, results: Sequence[EvaluatedClassifier], directories: Sequence[Path]
) -> Iterator[dict[str, Any]]:
    if not (profile_directory / SEGMENTS_FILE).exists():
        return
    table = read_part(profile_directory / SEGMENTS_FILE)
    segments = dict(zip(table.column_names, table.columns, strict=True))
    for result, directory in zip(results, directories, strict=True):
        rows = _read_test_rows(directory)
        scored_rows = build_scored_rows(rows, rows[PROBABILITY].to_numpy())
        groups = rows[GROUP].to_numpy() if GROUP in rows.column_names else None
        yield from measure_segments(result.variant.name, scored_rows, groups, segments)


def _read_test_rows(evaluation_directory: Path) -> pa.Table:
    predictions = read_part(evaluation_directory / PREDICTIONS_FILE)
    return predictions.filter(pc.equal(predictions[SPLIT], "test"))


def _compute_oracle_auroc(generated_row_count: int, evaluation_directory: Path) -> float:
    """Return the test AUROC of the true probabilities from which the labels were generated."""
    test_rows = _read_test_rows(evaluation_directory)
    _, true_probabilities = generate_click_log(generated_row_count)
    scores = true_probabilities[test_rows[ROW].to_numpy()]
    return RocCurve.from_scores(build_scored_rows(test_rows, scores)).compute_area()
