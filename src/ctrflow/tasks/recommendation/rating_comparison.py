"""Compare saved rating models on the same ratings."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ctrflow.data.schema import PREDICTION, ROW
from ctrflow.results.model_comparison import ModelComparison
from ctrflow.tasks.comparison import LoadedModel, build_shortage_error
from ctrflow.tasks.recommendation.comparison_events import ComparisonEvents
from ctrflow.tasks.recommendation.evaluation import build_measurement
from ctrflow.tasks.recommendation.metrics import average_by_user
from ctrflow.tasks.recommendation.objectives.rating import measure_ratings
from ctrflow.tasks.recommendation.rating_predictor import RatingPredictor
from ctrflow.tasks.recommendation.schema import CONSTANT, ITEM, MEAN_ITEM_POPULARITY, RATING, USER

PROTOCOL = (
    "No model was fitted on a rating of these user-item pairs. Every user has the same weight, "
    "and the constant prediction is the mean of these ratings."
)
REPORT_METRICS = {"rmse_per_rating": "RMSE per rating", "mae_per_rating": "MAE per rating"}
MAX_UNREPORTED_FRACTION = 0.1
"""A note reports a larger fraction of ratings with an unknown user or item."""


def compare_raters(
    models: Mapping[str, LoadedModel[RatingPredictor]], events: ComparisonEvents
) -> ModelComparison:
    _, is_new, notes = events.select_new_events(models)
    table = events.table.filter(is_new & ~np.isnan(events.table[RATING].to_numpy()))
    users, items, ratings = (table[name].to_numpy() for name in (USER, ITEM, RATING))
    if (user_count := len(np.unique(users))) < 2:
        raise build_shortage_error(notes, "fewer than 2 users have new ratings")
    columns = {
        ROW: table[ROW],
        USER: events.user_ids.take(users),
        ITEM: items,
        RATING: ratings,
        MEAN_ITEM_POPULARITY: np.full(len(table), np.nan),
        CONSTANT: np.full(len(table), average_by_user(users, ratings).mean()),
    }
    measurements = {}
    for name, (model, _) in models.items():
        user_indices = model.user_index.find_indices(events.user_ids)[users]
        item_indices = model.item_index.find_indices(events.item_ids)[items]
        predictions = pa.table(
            columns | {PREDICTION: model.predict_ratings(user_indices, item_indices)}
        )
        evaluation, influences = measure_ratings(predictions)
        measurements[name] = build_measurement(
            model.card, evaluation, influences, predictions, events.item_ids
        )
        unknown_fraction = np.mean((user_indices < 0) | (item_indices < 0))
        if unknown_fraction > MAX_UNREPORTED_FRACTION:
            notes.append(
                f"{unknown_fraction:.0%} of the ratings have a user or an item unknown to {name}"
            )
    return ModelComparison(
        measurements=measurements,
        row_count=len(table),
        description=f"{len(table):,} ratings of {user_count:,} users",
        notes=notes,
        protocol=PROTOCOL,
        report_metrics=REPORT_METRICS,
    )
