"""The report section of skill rankers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io.partitions import read_part
from ctrflow.data.schema import LABEL, PROBABILITY, SPLIT
from ctrflow.report.section import Section
from ctrflow.report.style import ModelStyle
from ctrflow.results.leaderboard import compare_with_model
from ctrflow.results.records import PREDICTIONS_FILE
from ctrflow.tasks.classification.records import EvaluatedClassifier
from ctrflow.tasks.classification.report.figures import draw_importance_figure
from ctrflow.tasks.skills.config import FEATURE_GROUPS
from ctrflow.tasks.skills.models import FULL_MODEL, MODELS
from ctrflow.tasks.skills.readers import POSTING
from ctrflow.tasks.skills.recipe import SkillsRecipe
from ctrflow.tasks.skills.records import MarketProfile
from ctrflow.tasks.skills.tagger import SKILL

EXAMPLE_POSTING_COUNT = 6
SKILLS_PER_EXAMPLE = 8
TOP_SKILL_COUNT = 20

Rows = list[dict[str, Any]]


def build_section(
    recipe: SkillsRecipe, profile_directory: Path, evaluation_directories: Sequence[Path]
) -> Section:
    """`evaluation_directories` are those of the successful variants, best first."""
    profile = read_summary(profile_directory, MarketProfile)
    results = [read_summary(path, EvaluatedClassifier) for path in evaluation_directories]
    template_variables: dict[str, Any] = {
        "profile": profile,
        "ablation_rows": compare_with_model(FULL_MODEL, evaluation_directories),
        "excluded_groups": {name: MODELS[name].excluded_groups for name in recipe.models},
        "feature_groups": FEATURE_GROUPS,
    }
    if evaluation_directories:
        predictions = read_part(evaluation_directories[0] / PREDICTIONS_FILE)
        test_rows = predictions.filter(pc.field(SPLIT) == "test")
        template_variables |= {
            "test_posting_count": len(test_rows[POSTING].unique()),
            "top_skills": _list_top_skills(test_rows),
            "example_postings": _list_example_postings(test_rows),
        }
    return Section(
        recipe=recipe.with_resolved_columns(profile.tagging.columns),
        row_counts=profile.get_row_counts(),
        template_directory=Path(__file__).with_name("templates"),
        template_variables=template_variables,
        figures=draw_importance_figure(results),
        get_model_style=partial(ModelStyle.from_registry, MODELS),
    )


def _list_top_skills(predictions: pa.Table) -> Rows:
    """Return the skills with the highest sum of probabilities over all postings."""
    totals = predictions.group_by(SKILL, use_threads=False).aggregate(
        [(PROBABILITY, "sum"), (PROBABILITY, "count"), (LABEL, "mean")]
    )
    return _select_top_rows(totals, f"{PROBABILITY}_sum", TOP_SKILL_COUNT)


def _list_example_postings(predictions: pa.Table) -> list[Rows]:
    """Return the highest-ranked skills of each of the first postings."""
    examples = []
    for posting in predictions[POSTING].unique()[:EXAMPLE_POSTING_COUNT]:
        skills = predictions.filter(pc.field(POSTING) == posting)
        examples.append(_select_top_rows(skills, PROBABILITY, SKILLS_PER_EXAMPLE))
    return examples


def _select_top_rows(table: pa.Table, column: str, row_count: int) -> Rows:
    rows: Rows = table.sort_by([(column, "descending")])[:row_count].to_pylist()
    return rows
