"""Compare saved ranking models on the same queries."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.arrays import Array, enumerate_within_groups, pack_integers
from ctrflow.data.schema import SPLIT, TIME
from ctrflow.results.model_comparison import ModelComparison, ModelMeasurement
from ctrflow.tasks.comparison import LoadedModel, build_shortage_error
from ctrflow.tasks.recommendation.comparison_events import ComparisonEvents
from ctrflow.tasks.recommendation.config import EventSplitConfig
from ctrflow.tasks.recommendation.evaluation import build_measurement
from ctrflow.tasks.recommendation.histories import EventLog, Queries
from ctrflow.tasks.recommendation.item_features import extract_content
from ctrflow.tasks.recommendation.metrics import MAX_LIST_LENGTH
from ctrflow.tasks.recommendation.objectives.ranking import (
    build_predictions,
    measure_rankings,
    select_ranking_metrics,
)
from ctrflow.tasks.recommendation.ranking_predictor import RankingPredictor
from ctrflow.tasks.recommendation.readers import matches_filters
from ctrflow.tasks.recommendation.records import Catalogue
from ctrflow.tasks.recommendation.requests import encode_event_types
from ctrflow.tasks.recommendation.schema import CONTENT, EVENT, ITEM, TARGET, TEST, TRAIN, USER
from ctrflow.tasks.recommendation.split_strategies import ITEMS_PER_TARGET, rank_events

MAX_QUERIES = EventSplitConfig.model_fields["max_queries"].default
MAX_UNREPORTED_FRACTION = 0.1
"""A note reports a larger fraction of empty histories, or of targets outside a catalogue."""
PROTOCOLS = {
    "user": "A user's targets are their items that are new to every model, or a random fifth if "
    "all are new. Their other items are the history.",
    "time": "A query's targets are a user's items at one time, if those events are new to every "
    "model. The user's earlier events are the history.",
    "last": "A user's target is their last item, if it is new to every model. Their earlier "
    "items are the history.",
}
"""By `split.by`."""
REPORT_METRICS = {"recall_at_10": "Recall@10", "coverage": "Coverage"}
REPEAT_METRICS = {
    f"{name}_recall_at_20": f"Recall@20, {name}" for name in ("repeat", "new", "cold")
}

type Mask = NDArray[np.bool_]


def compare_rankers(
    models: Mapping[str, LoadedModel[RankingPredictor]], events: ComparisonEvents
) -> ModelComparison:
    """The first model's `split.by` determines the queries."""
    first_name, protocol = next((name, model.predictor.card) for name, model in models.items())
    is_eligible, is_new, notes = events.select_new_events(models)
    table = _mark_targets(events.table, is_eligible, is_new, protocol)
    queries = None
    if table[TARGET].to_numpy().any():
        queries = _create_log(table, len(events.item_ids)).get_queries(TEST)
        queries = queries.sample_rows(MAX_QUERIES)
    if queries is None or (user_count := len(np.unique(queries.users))) < 2:
        condition = f" ({ITEMS_PER_TARGET} items for a new user)" if protocol.by == "user" else ""
        raise build_shortage_error(notes, f"fewer than 2 users have new events{condition}")

    empty_fraction = np.mean(queries.histories.starts == queries.histories.ends)
    if empty_fraction > MAX_UNREPORTED_FRACTION:
        notes.append(
            f"{empty_fraction:.0%} of the queries have no history, and get the most popular "
            "items; the data should include the users' earlier events"
        )
    measurements, target_items = {}, queries.targets.flatten_items(len(events.item_ids))[1]
    for name, (model, _) in models.items():
        if model.card.by != protocol.by:
            notes.append(
                f"{name} was trained with split.by={model.card.by}, and the queries follow "
                f"{first_name}'s split.by={protocol.by}"
            )
        model = _add_new_items(model, events)
        measurements[name] = _measure_ranker(model, events, table, queries, protocol)
        unknown_fraction = np.mean(model.item_index.find_indices(events.item_ids)[target_items] < 0)
        if unknown_fraction > MAX_UNREPORTED_FRACTION:
            notes.append(
                f"{unknown_fraction:.0%} of the targets are not in the catalogue of {name}, "
                "and count as misses"
            )
    return ModelComparison(
        measurements=measurements,
        row_count=len(queries.users),
        description=f"{len(queries.users):,} queries of {user_count:,} users",
        notes=notes,
        protocol=f"{PROTOCOLS[protocol.by]} Every user has the same weight.",
        report_metrics=REPORT_METRICS | (REPEAT_METRICS if protocol.allows_repeats else {}),
    )


def _mark_targets(
    table: pa.Table, is_eligible: Mask, is_new: Mask, protocol: Catalogue
) -> pa.Table:
    """Add TARGET and SPLIT, and return the events of users with a target, in EventLog's order."""
    users, items, times = (table[name].to_numpy() for name in (USER, ITEM, TIME))
    is_target, is_included = is_new, np.ones(len(table), bool)
    if not protocol.allows_repeats:
        pairs, rows = pack_integers(users, items), np.flatnonzero(is_eligible)
        rows, is_target = rows[times[rows].argsort(kind="stable")], np.zeros(len(table), bool)
        if protocol.by == "last":
            last_rows = rows[::-1][np.unique(users[rows[::-1]], return_index=True)[1]]
            is_target[last_rows] = is_new[last_rows]
            times = rank_events(items, times).astype(np.float64)
        else:
            first_rows = rows[np.unique(pairs[rows], return_index=True)[1]]
            is_target[first_rows] = is_new[first_rows]
            is_target = _hold_out_items(users, is_target, is_eligible & ~is_new)
            times = np.where(is_target, np.inf, times)
        is_included = is_target | ~np.isin(pairs, pairs[is_target])
    is_included &= np.bincount(users, is_target)[users] > 0
    table = table.set_column(table.schema.get_field_index(TIME), TIME, [times])
    table = table.append_column(TARGET, [is_target])
    table = table.append_column(SPLIT, [np.full(len(table), TEST, np.int8)])
    # A query's targets must be consecutive.
    order = np.lexsort((is_target, items >= 0, times, users))
    return table.take(order[is_included[order]])


def _hold_out_items(users: Array, is_new: Mask, is_fitted: Mask) -> Mask:
    """Select all new items of a user with fitted events, and a random fifth of any other's."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_new))
    rows = rows[users[rows].argsort(kind="stable")]
    target_counts = np.bincount(users, is_new)
    target_counts[np.bincount(users, is_fitted) == 0] //= ITEMS_PER_TARGET
    is_target = np.zeros(len(users), bool)
    is_target[rows] = enumerate_within_groups(users[rows]) < target_counts[users[rows]]
    return is_target


def _create_log(
    table: pa.Table,
    item_count: int,
    items: Array | None = None,
    type_names: list[str] | None = None,
) -> EventLog:
    """Keep the events whose index in `items` is not negative. By default those are of items."""
    items = table[ITEM].to_numpy() if items is None else items
    columns = {name: table[name] for name in (USER, TIME, SPLIT, TARGET)}
    columns |= {ITEM: items, EVENT: encode_event_types(table, type_names or [])}
    return EventLog(pa.table(columns).filter(items >= 0), item_count)


def _add_new_items(model: RankingPredictor, events: ComparisonEvents) -> RankingPredictor:
    """Extend a content-based model's catalogue, as a run's test split does."""
    items = events.item_table
    if items is None and set(CONTENT) <= set(events.table.column_names):
        rows = events.table.select([ITEM, TIME, *CONTENT]).filter(
            events.table[ITEM].to_numpy() >= 0
        )
        grouped = rows.sort_by(TIME).group_by(ITEM, use_threads=False)
        earliest = grouped.aggregate([(name, "first") for name in CONTENT])
        content = {name: earliest[f"{name}_first"] for name in CONTENT}
        items = pa.table({ITEM: events.item_ids.take(earliest[ITEM]), **content})
    if items is None or not model.reads_content:
        return model
    items = items.filter(model.item_index.find_indices(items[ITEM]) < 0)
    return model.with_item_table(items.combine_chunks()) if len(items) else model


def _measure_ranker(
    model: RankingPredictor,
    events: ComparisonEvents,
    table: pa.Table,
    queries: Queries,
    protocol: Catalogue,
) -> ModelMeasurement:
    card, catalogue_size = model.card, len(model.popularity)
    # The items that the model does not know follow those of its catalogue.
    indices = model.item_index.find_indices(events.item_ids)
    unknown_ids = events.item_ids.filter(indices < 0)
    indices[indices < 0] = catalogue_size + np.arange(len(unknown_ids))

    is_search = table[ITEM].to_numpy() < 0
    inputs = np.where(is_search, -1, indices[table[ITEM].to_numpy()])
    inputs[inputs >= catalogue_size] = -1
    searches = extract_content(table.filter(is_search & model.reads_content))
    if len(searches):
        inputs[is_search] = catalogue_size + np.arange(len(searches))
    inputs[~np.asarray(matches_filters(table, card.filters))] = -1
    log = _create_log(table, catalogue_size, inputs, card.event_types)
    histories = log.find_histories(queries.users, queries.times)
    repeats = protocol.allows_repeats and card.allows_repeats
    lists = model.rank_items(histories, MAX_LIST_LENGTH, repeats, searches)

    items = indices[queries.targets.items]
    queries = replace(
        queries,
        histories=queries.histories._replace(items=items),
        targets=queries.targets._replace(items=items),
    )
    candidates = (card.candidates[TRAIN], catalogue_size, catalogue_size)
    catalogue = protocol.model_copy(update={"candidates": candidates})
    popularity = np.pad(model.popularity, (0, len(unknown_ids)))
    user_ids = events.user_ids.take(queries.users)
    predictions = build_predictions(queries, user_ids, lists, catalogue, TEST, popularity)
    evaluation, influences = measure_rankings(
        predictions, catalogue, select_ranking_metrics(protocol)
    )
    item_ids = pa.concat_arrays([model.item_index.values, unknown_ids])
    return build_measurement(card, evaluation, influences, predictions, item_ids)
