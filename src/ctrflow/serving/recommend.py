"""Write the top items for each user in a table of events."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.io.locations import Location
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.io.writer import require_replaceable, write_rows
from ctrflow.errors import InputError
from ctrflow.serving.loader import load_model_of_type
from ctrflow.tasks.recommendation.export import RECOMMENDATION_COLUMNS
from ctrflow.tasks.recommendation.ranking_predictor import RankingPredictor
from ctrflow.tasks.recommendation.readers import select_item_columns
from ctrflow.tasks.recommendation.schema import POPULARITY, RANK, SOURCE
from ctrflow.tasks.shift import ShiftMonitor


@dataclass(frozen=True)
class RecommendOptions:
    """The options of `ctrflow recommend`, under the same names."""

    k: int
    repeats: bool | None
    clusters: int
    items: str | None
    encoding: str
    allow_shift: bool = False


def recommend_file(
    model_source: str, history: Location, output_path: Path, options: RecommendOptions
) -> str:
    """Write recommendations for the users in `history`, and return a summary for the terminal."""
    require_replaceable(output_path, history, [*RECOMMENDATION_COLUMNS], "recommendations")
    predictor = _load_predictor(model_source, options)
    with history.open_files() as files:
        selection = predictor.get_history_selection(options.encoding)
        request = predictor.read_request(read_raw_batches(files.tables, selection))
    if not len(request.users):
        raise InputError(f"{history.path}: there are no data rows")
    monitor = ShiftMonitor(predictor.card.validation_rates, options.allow_shift)
    monitor.add_block(history.path, request.unknown_counts)
    monitor.finish_input(history.path)

    user_counts_by_source = Counter[str]()

    def generate_batches() -> Iterator[pa.RecordBatch]:
        for batch in predictor.generate_recommendations(
            request, options.k, options.repeats, options.clusters
        ):
            is_top_item = pc.equal(batch[RANK], 1)
            user_counts_by_source.update(batch[SOURCE].filter(is_top_item).to_pylist())
            yield batch

    write_rows(generate_batches(), output_path)
    fallback_count = user_counts_by_source[POPULARITY] if predictor.is_personalized else 0
    counts = {
        "rows excluded for a missing user id": request.anonymous_count,
        "events of unknown items": sum(request.unknown_counts.unseen.values()),
        "users given popular items": fallback_count,
    }
    summary = f"Wrote {output_path}: lists for {len(request.users):,} users by {predictor.name}"
    summary += "".join(f"; {label}: {count:,}" for label, count in counts.items() if count)
    return "\n".join([summary, *monitor.describe_shifted_fields()])


def _load_predictor(model_source: str, options: RecommendOptions) -> RankingPredictor:
    """Load the model, and add the items of `options.items` to its catalogue."""
    predictor = load_model_of_type(model_source, RankingPredictor)
    if not options.items:
        return predictor
    selection = select_item_columns(predictor.card.columns, options.encoding)
    with Location(options.items).open_files() as files:
        return predictor.with_item_batches(read_raw_batches(files.tables, selection), options.items)
