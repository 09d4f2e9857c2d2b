"""Write a recommender's recipe, after checking it with the sample and split steps."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ctrflow.arrays import pack_integers
from ctrflow.config.base import reject_url_credentials
from ctrflow.config.data import DataConfig, normalize_column_name
from ctrflow.data.inference.event_roles import infer_event_roles
from ctrflow.data.inference.preview import read_preview
from ctrflow.data.inference.recipe_file import (
    format_data_section,
    format_yaml,
    reject_existing_file,
    replace_unprintable,
    write_recipe_file,
)
from ctrflow.data.io.column_order import resolve_column_numbers
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.partitions import read_array
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import validate_recipe
from ctrflow.tasks.recommendation.config import EventColumns, SplitStepConfig
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.tasks.recommendation.readers import fingerprint_events, get_events_location
from ctrflow.tasks.recommendation.recipe import RecommendRecipe
from ctrflow.tasks.recommendation.records import SampleSummary
from ctrflow.tasks.recommendation.sampling import write_sample
from ctrflow.tasks.recommendation.schema import ITEM, USER
from ctrflow.tasks.recommendation.splitting import write_split

POSITIVE_RATING_FRACTION = 0.7
"""Of the maximum rating: 3.5 of 5 stars, as in the EASE paper."""
MIN_RETAINED_FRACTION = 0.2
"""A rating threshold that keeps a smaller fraction of the ratings is not drafted."""
MIN_REPEAT_FRACTION = 0.05
"""With this fraction of repeated user-item pairs, a split by time is preferred."""
MAX_EASE_ITEMS = 20_000
"""EASE needs 2 GB for this many. A larger catalogue gets ELSA."""
COLUMN_COMMENTS = {
    "time": "Orders each user's events.",
    "rating": "Read by sample.rating_above and by rating models.",
    "event": "The event type. sample.events keeps only the listed types.",
    "query": "A row with a query and no item is a search.",
    "title": "Item content, for two-tower.",
    "category": "Item content, for two-tower.",
    "aspects": "Item content, for two-tower.",
    "order": "The file has no header.",
}
ITEM_TABLE_HINT = "  # For item content in another file, set items, and title, category or aspects."
RATING_HINT = (
    "# To predict ratings instead: remove sample, and set split.by: random and models: [mf]."
)
SPLIT_COMMENTS = {
    "user": "Predicts a fifth of an unseen user's items. `time` predicts the latest events.",
    "time": "Predicts the latest events, repeats included. `user` tests on unseen users.",
}


@dataclass
class RecipeDraft:
    data: DataConfig
    columns: dict[str, Any]
    rating_above: float | None
    notes: list[str] = field(default_factory=list)
    """Why an inferred setting is not used."""


def write_event_recipe_template(
    path: str,
    user: str,
    item: str,
    output_path: Path,
    threshold: float | None = None,
    member: str | None = None,
    encoding: str = "utf-8",
) -> str:
    """Write a ranking recipe for the events at `path`, and return a summary for the terminal."""
    reject_existing_file(output_path)
    data = DataConfig.model_construct(
        path=reject_url_credentials(path), file=member, encoding=encoding
    )
    draft = _infer_draft(data, user, item, threshold)
    with tempfile.TemporaryDirectory() as directory_name:
        sample_directory = Path(directory_name, "sample")
        sample = _write_draft_sample(draft, sample_directory)
        has_repeats = _compute_repeat_fraction(sample_directory) >= MIN_REPEAT_FRACTION
        split_by = _choose_split(draft, sample_directory, has_repeats)
    lines = [
        "task: recommend",
        *format_data_section(data, output_path),
        *_format_settings(draft, split_by),
        f"models: {format_yaml(_choose_models(sample, split_by, has_repeats))}",
        "",
    ]
    summary = (
        f"{sample.event_count:,} events of {sample.user_count:,} users "
        f"and {sample.item_count:,} items"
    )
    decisions = _describe_decisions(draft, sample, split_by)
    return write_recipe_file(output_path, lines, summary, decisions)


def _infer_draft(data: DataConfig, user: str, item: str, threshold: float | None) -> RecipeDraft:
    with get_events_location(data, EventColumns()).open_files() as files:
        options = {"--user": user, "--item": item}
        (user, item), order = resolve_column_numbers(files.tables[0], options, data.encoding)
        if normalize_column_name(user) == normalize_column_name(item):
            raise InputError(f"--user and --item must be different columns, but both are {user}")
        selection = ColumnSelection(
            [user, item],
            optional=None,
            orders=[order] if order else [],
            encoding=data.encoding,
            headerless_requirement="--user NUMBER --item NUMBER",
        )
        batch, _ = read_preview(files.tables, selection)
        roles = infer_event_roles(batch, user, item, has_header=not order)
    columns: dict[str, Any] = {
        "user": batch.source_names.get(user, user),
        "item": batch.source_names.get(item, item),
        **roles.columns,
        **({"order": list(order)} if order else {}),
    }
    if threshold is not None and roles.ratings is None:
        raise InputError(f"{data.path}: --threshold requires a rating column, and none was found")
    if threshold is None and roles.ratings is not None:
        threshold = _choose_rating_threshold(roles.ratings)
    return RecipeDraft(data, columns, threshold)


def _choose_rating_threshold(ratings: pa.Array) -> float | None:
    values = ratings.drop_null().to_numpy()
    threshold = round(POSITIVE_RATING_FRACTION * float(values.max()), 2)
    return threshold if MIN_RETAINED_FRACTION <= np.mean(values > threshold) < 1 else None


def _write_draft_sample(draft: RecipeDraft, directory: Path) -> SampleSummary:
    """Run the sample step. If only the time column is invalid, remove it from `draft`."""

    def run_sample_step() -> SampleSummary:
        data = {key: getattr(draft.data, key) for key in ("path", "file", "encoding")}
        sample = {"rating_above": draft.rating_above}
        recipe = validate_recipe(
            {"task": "recommend", "data": data, "columns": draft.columns, "sample": sample}
        )
        assert isinstance(recipe, RecommendRecipe)
        return write_sample(fingerprint_events(recipe), recipe.sample, directory)

    try:
        return run_sample_step()
    except InputError as error:
        if not (time_column := draft.columns.pop("time", None)):
            raise
        draft.notes.append(f"columns.time is not set to {time_column}, because of {error}.")
    return run_sample_step()


def _compute_repeat_fraction(sample_directory: Path) -> float:
    """Return the fraction of the item events that repeat a user-item pair."""
    users, items = (read_array(sample_directory, name) for name in (USER, ITEM))
    pairs = np.sort(pack_integers(users[items >= 0], items[items >= 0]))
    return np.count_nonzero(np.diff(pairs) == 0) / max(len(pairs), 1)


def _choose_split(draft: RecipeDraft, sample_directory: Path, has_repeats: bool) -> str:
    """Return the first value of `split.by` that the split step accepts."""
    strategies = ["time", "user"] if has_repeats else ["user", "time"]
    causes = []
    for strategy in strategies if "time" in draft.columns else ["user"]:
        config = SplitStepConfig.model_validate({"by": strategy, "is_rating_task": False})
        try:
            write_split(sample_directory, config, sample_directory.with_name("split"))
        except InputError as error:
            causes.append(str(error).partition(";")[0])
        else:
            draft.notes += [f"{cause}." for cause in causes]
            return strategy
    raise InputError(
        f"{draft.data.path}: too few events to evaluate a recommender: {'; '.join(causes)}"
    )


def _format_settings(draft: RecipeDraft, split_by: str) -> Iterator[str]:
    yield "\ncolumns:"
    for key, value in draft.columns.items():
        comment = f"  # {COLUMN_COMMENTS[key]}" if key in COLUMN_COMMENTS else ""
        yield f"  {key}: {format_yaml(value)}{comment}"
    if not draft.columns.keys() & {"title", "category", "aspects"}:
        yield ITEM_TABLE_HINT
    yield from (f"  # {replace_unprintable(note)}" for note in draft.notes)
    if draft.rating_above is not None:
        threshold = format_yaml(draft.rating_above)
        yield f"\nsample:\n  rating_above: {threshold}  # Only higher ratings count as events."
    yield f"\nsplit:\n  by: {split_by}  # {SPLIT_COMMENTS[split_by]}\n"
    if "rating" in draft.columns:
        yield RATING_HINT


def _choose_models(sample: SampleSummary, split_by: str, has_repeats: bool) -> list[str]:
    has_content = bool(sample.columns.content_columns)
    is_included = {
        "two-tower": split_by == "time"
        and (has_content or not MODELS["two-tower"].requires_content),
        "ease": sample.item_count <= MAX_EASE_ITEMS,
        "elsa": sample.item_count > MAX_EASE_ITEMS,
        "recently-viewed": split_by == "time" and has_repeats,
        "popularity": True,
    }
    return [name for name in is_included if is_included[name]]


def _describe_decisions(draft: RecipeDraft, sample: SampleSummary, split_by: str) -> Iterator[str]:
    inferred = {key: draft.columns[key] for key in COLUMN_COMMENTS if key in draft.columns}
    inferred.pop("order", None)
    if inferred:
        yield f"Inferred columns: {format_yaml(inferred)[1:-1]}."
    if draft.rating_above is not None:
        yield f"Only ratings above {draft.rating_above:g} count as events."
    if sample.excluded_counts:
        yield f"Excluded rows: {sample.describe_exclusions()}."
    yield from draft.notes
    yield f"The split is by {split_by}."
