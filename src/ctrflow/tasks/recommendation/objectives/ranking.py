"""The ranking objective: list the items that follow a history."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from safetensors.numpy import save_file

from ctrflow.arrays import Array, FloatArray, pack_integers, pad_groups
from ctrflow.data.schema import SPLIT, SPLITS, TIME
from ctrflow.metrics.estimate import Estimate
from ctrflow.metrics.intervals import compute_mean_influence, estimate_mean, estimate_metric
from ctrflow.metrics.ranking import TargetRanks, compute_chance_values
from ctrflow.tasks.recommendation import schema
from ctrflow.tasks.recommendation.config import EventColumns, EventSplitConfig, Variant
from ctrflow.tasks.recommendation.export import DEFAULT_K, RECOMMENDATION_COLUMNS, Signature
from ctrflow.tasks.recommendation.histories import Queries
from ctrflow.tasks.recommendation.indexing import IndexedSample
from ctrflow.tasks.recommendation.item_features import ContentEncoder
from ctrflow.tasks.recommendation.metrics import (
    MAX_LIST_LENGTH,
    assign_popularity_bins,
    average_by_user,
    compute_bin_means,
    compute_mean_item_popularity,
    encode_users,
)
from ctrflow.tasks.recommendation.objectives.base import Objective
from ctrflow.tasks.recommendation.records import Catalogue, Diagnostics, Evaluation, StalenessCurve
from ctrflow.tasks.recommendation.schema import ITEM, ITEMS, NO_ITEM, TEST, TRAIN, USER, VAL
from ctrflow.tasks.recommendation.split_strategies import RANKING_STRATEGIES, SplitAssignment

if TYPE_CHECKING:
    from ctrflow.tasks.recommendation.dataset import EncodedDataset
    from ctrflow.tasks.recommendation.fit_result import FitResult
    from ctrflow.tasks.recommendation.models.base import RankedLists, Ranker
    from ctrflow.training.device import Hardware

TEST_METRICS = (
    *(f"recall_at_{k}" for k in (20, 50, 1, 5, 10, MAX_LIST_LENGTH)),
    f"ndcg_at_{MAX_LIST_LENGTH}",
)
REPEAT, NEW, COLD = range(3)
"""A target is in the history, or else in the training split, or in neither."""
TARGET_TYPE_NAMES = ("repeat", "new", "cold")
LONG_TAIL_BIN_COUNT = 40


class ComparedMetrics(NamedTuple):
    primary: str
    secondary: str


def select_ranking_metrics(catalogue: Catalogue) -> ComparedMetrics:
    # With up to 20 candidates, every complete ranking has a Recall@20 of 1.
    if catalogue.allows_repeats and catalogue.candidates[VAL] > 20:
        return ComparedMetrics(primary="recall_at_20", secondary="ndcg_at_100")
    return ComparedMetrics(primary="ndcg_at_100", secondary="recall_at_20")


class RankingObjective(Objective["Ranker"]):
    predictor_type = "recommender"

    @override
    def assign_splits(self, events: pa.Table, config: EventSplitConfig) -> SplitAssignment:
        users, items, times = (events[name].to_numpy() for name in (USER, ITEM, TIME))
        return RANKING_STRATEGIES[config.by](users, items, times, config)

    @override
    def get_id_fields(self, columns: EventColumns) -> dict[str, str]:
        return {columns.item_name: ITEM}

    @override
    def write_features(
        self, sample: IndexedSample, encoded_directory: Path, encoder_directory: Path
    ) -> None:
        if sample.summary.columns.content_columns:
            content, is_training = sample.collect_content()
            encoder = ContentEncoder.fit(content.filter(is_training))
            encoder.save(encoder_directory)
            save_file({ITEMS: encoder.encode(content)}, encoded_directory / schema.CONTENT_FILE)

    @override
    def predict_split(
        self, dataset: "EncodedDataset", model: "Ranker", hardware: "Hardware", split: int
    ) -> pa.Table:
        """Return a row for each query."""
        queries = dataset.log.get_queries(split)
        lists = dataset.rank_items(model, queries, split)
        user_ids = dataset.get_user_ids(queries.users)
        return build_predictions(
            queries, user_ids, lists, dataset.catalogue, split, dataset.popularity
        )

    @override
    def compute_diagnostics(
        self, dataset: "EncodedDataset", result: "FitResult[Ranker]", variant: Variant
    ) -> Diagnostics:
        if result.diagnostics.staleness or not dataset.catalogue.has_staleness:
            return result.diagnostics
        recalls = dataset.compute_staleness_curve(
            result.model, dataset.log.get_queries(TEST), TEST, variant.evaluate.staleness_minutes
        )
        return result.diagnostics.model_copy(update={"staleness": [StalenessCurve(test=recalls)]})

    @override
    def evaluate(
        self, val: pa.Table, test: pa.Table, catalogue: Catalogue
    ) -> tuple[Evaluation, dict[str, FloatArray]]:
        compared_metrics = select_ranking_metrics(catalogue)
        val_users, val_ranks = encode_users(val), _find_target_ranks(val)
        metrics = {
            f"val_{metric}": average_by_user(val_users, val_ranks.compute_metric(metric)).mean()
            for metric in compared_metrics
        }

        evaluation, influences = measure_rankings(test, catalogue, compared_metrics)
        return evaluation.model_copy(update={"metrics": metrics | evaluation.metrics}), influences

    @override
    def build_signature(self, columns: EventColumns) -> Signature:
        # MLflow rejects nulls in a required column, and a search or an empty history has no item.
        names = (*columns.item_columns, *columns.detail_columns, *columns.content_columns)
        return Signature(
            required_columns=(columns.user,),
            optional_columns=[name for name in dict.fromkeys(names) if name != columns.user],
            output_types=RECOMMENDATION_COLUMNS,
            predict_parameters={"k": DEFAULT_K, "clusters": 0},
        )


def build_predictions(
    queries: Queries,
    user_ids: pa.Array | pa.ChunkedArray,
    lists: "RankedLists",
    catalogue: Catalogue,
    split: int,
    popularity: Array,
) -> pa.Table:
    """Return a row for each query. `popularity` covers every item, whether or not a candidate."""
    query_count, item_count = len(queries.users), len(popularity)
    is_listed = lists.items != NO_ITEM

    target_queries, targets = queries.targets.get_distinct_items(item_count)
    history_queries, history_items = queries.histories.get_distinct_items(item_count)
    is_repeat = np.isin(
        pack_integers(target_queries, targets),
        pack_integers(history_queries, history_items),
        assume_unique=True,
    )
    is_in_training = targets < catalogue.candidates[TRAIN]
    target_types = np.select([is_repeat, is_in_training], [REPEAT, NEW], COLD).astype(np.int8)
    candidate_counts = np.full(query_count, catalogue.candidates[split])
    if not catalogue.allows_repeats:
        is_candidate = history_items < catalogue.candidates[split]
        candidate_counts -= np.bincount(history_queries[is_candidate], minlength=query_count)

    list_lengths, target_counts = is_listed.sum(1), np.bincount(target_queries)
    columns = {
        USER: user_ids,
        SPLIT: pa.repeat(SPLITS[split], query_count),
        **({TIME: queries.times} if catalogue.has_staleness else {}),
        ITEMS: _build_list_array(lists.items[is_listed], list_lengths),
        schema.SCORES: _build_list_array(lists.scores[is_listed], list_lengths),
        schema.TARGETS: _build_list_array(targets, target_counts),
        schema.TARGET_TYPES: _build_list_array(target_types, target_counts),
        schema.MEAN_ITEM_POPULARITY: compute_mean_item_popularity(
            history_queries, history_items, popularity, query_count
        ),
        schema.CANDIDATE_COUNT: candidate_counts.clip(min=1),
    }
    return pa.table(columns)


def measure_rankings(
    test: pa.Table, catalogue: Catalogue, compared_metrics: ComparedMetrics
) -> tuple[Evaluation, dict[str, FloatArray]]:
    """Return the metrics of a table of `build_predictions`, and each user's influences."""
    users, ranks = encode_users(test), _find_target_ranks(test)
    user_values, influences, intervals = {}, {}, {}
    for metric in TEST_METRICS:
        user_values[metric] = values = average_by_user(users, ranks.compute_metric(metric))
        influences[metric] = compute_mean_influence(values)
        intervals[metric] = estimate_metric(metric, values.mean(), influences[metric])
    if catalogue.allows_repeats:
        intervals |= _estimate_recall_by_target_type(test, users, ranks)

    primary_metric = compared_metrics.primary
    primary_values = user_values[primary_metric]
    chance_values = compute_chance_values(
        primary_metric, np.bincount(ranks.queries), test[schema.CANDIDATE_COUNT].to_numpy()
    )
    # Rounding error must not count as a gain where every ranking has the same value.
    differences = (primary_values - average_by_user(users, chance_values)).round(12)

    appearance_counts = _count_appearances(test, users, catalogue.candidates[TEST])
    bin_count = min(LONG_TAIL_BIN_COUNT, len(appearance_counts))
    evaluation = Evaluation(
        primary_metric=primary_metric,
        secondary_metric=compared_metrics.secondary,
        metrics={"coverage": np.mean(appearance_counts > 0)},
        intervals=intervals,
        constant_difference=estimate_metric(
            "difference", differences.mean(), compute_mean_influence(differences)
        ),
        test_row_count=len(test),
        user_count=len(differences),
        by_item_popularity=compute_bin_means(
            primary_metric, primary_values, assign_popularity_bins(test, users)
        ),
        long_tail=[counts.mean() for counts in np.array_split(appearance_counts, bin_count)],
    )
    return evaluation, influences


def _build_list_array(values: Array, lengths: Array) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), values)


def _flatten_lists(lists: pa.ChunkedArray) -> tuple[Array, Array]:
    """Return the row index and the value of each element."""
    return pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists).to_numpy()


def _find_target_ranks(predictions: pa.Table) -> TargetRanks:
    rows, items = _flatten_lists(predictions[ITEMS])
    lists = pad_groups(rows, items, len(predictions), MAX_LIST_LENGTH, padding=NO_ITEM)
    return TargetRanks.from_ranked_lists(lists, *_flatten_lists(predictions[schema.TARGETS]))


def _estimate_recall_by_target_type(
    predictions: pa.Table, users: Array, ranks: TargetRanks
) -> dict[str, Estimate]:
    """Omit a type of which fewer than two users have a target."""
    target_types, estimates = pc.list_flatten(predictions[schema.TARGET_TYPES]).to_numpy(), {}
    for code, name in enumerate(TARGET_TYPE_NAMES):
        subset = ranks.select_targets(target_types == code)
        subset_users = users[np.unique(subset.queries)]
        recalls = average_by_user(subset_users, subset.compute_metric("recall_at_20"))
        if estimate := estimate_mean("recall", recalls):
            estimates[f"{name}_recall_at_20"] = estimate
    return estimates


def _count_appearances(predictions: pa.Table, users: Array, item_count: int) -> Array:
    """Return, for each item, the number of users whose latest list contains it."""
    latest_queries = np.flatnonzero(np.diff(users, append=-1))
    items = pc.list_flatten(predictions[ITEMS].take(latest_queries)).to_numpy()
    return np.bincount(items, minlength=item_count)
