"""The encoded data as the train step reads it, and the scoring of a model on it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from ctrflow.arrays import Array, FloatArray
from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io.partitions import read_array, read_column, read_columns
from ctrflow.metrics.ranking import TargetRanks
from ctrflow.tasks.recommendation.histories import EventLog, Queries
from ctrflow.tasks.recommendation.metrics import MAX_LIST_LENGTH, average_by_user
from ctrflow.tasks.recommendation.models.base import RankedLists, Ranker, Rater, rank_top_items
from ctrflow.tasks.recommendation.models.baselines.model import PopularityRanker
from ctrflow.tasks.recommendation.objectives.ranking import select_ranking_metrics
from ctrflow.tasks.recommendation.records import Catalogue
from ctrflow.tasks.recommendation.schema import (
    ENCODER_DIRECTORY,
    ITEMS,
    POPULARITY,
    RATING,
    TEST,
    TRAIN,
    USER,
    USERS,
    VAL,
)
from ctrflow.training.examples import Examples

MAX_TUNING_QUERIES = 2_000


@dataclass
class EncodedDataset:
    directory: Path

    @cached_property
    def catalogue(self) -> Catalogue:
        return read_summary(self.directory / ENCODER_DIRECTORY, Catalogue)

    @cached_property
    def table(self) -> pa.Table:
        return read_columns(self.directory)

    @cached_property
    def log(self) -> EventLog:
        return EventLog(self.table, self.catalogue.candidates[TEST])

    @cached_property
    def popularity(self) -> Array:
        """The number of training users of each item."""
        return read_array(self.directory / ENCODER_DIRECTORY / ITEMS, POPULARITY).astype(np.float32)

    @cached_property
    def validation_subset(self) -> Queries:
        """The validation queries for early stopping and hyperparameter selection."""
        return self.log.get_queries(VAL).sample_rows(MAX_TUNING_QUERIES)

    def get_user_ids(self, users: Array) -> pa.ChunkedArray:
        return read_column(self.directory / USERS, USER).take(users)

    def rank_items(
        self, ranker: Ranker, queries: Queries, split: int, k: int = MAX_LIST_LENGTH
    ) -> RankedLists:
        """Return each query's best `k` items among the candidates of `split`."""
        candidate_count = self.catalogue.candidates[split]
        fallback = PopularityRanker(torch.from_numpy(self.popularity[:candidate_count]))
        seen = None if self.catalogue.allows_repeats else queries.histories
        return rank_top_items(ranker, fallback, queries.histories, k, candidate_count, seen)

    def compute_user_metrics(self, lists: RankedLists, queries: Queries, metric: str) -> FloatArray:
        """Return each user's mean `metric` over their queries."""
        targets = queries.targets.get_distinct_items(self.log.item_count)
        ranks = TargetRanks.from_ranked_lists(lists.items, *targets)
        return average_by_user(queries.users, ranks.compute_metric(metric))

    def evaluate_ranker(
        self, ranker: Ranker, queries: Queries, split: int = VAL, metric: str | None = None
    ) -> FloatArray:
        """Return each user's mean `metric`, which defaults to the primary metric."""
        metric = metric or select_ranking_metrics(self.catalogue).primary
        k = int(metric.rpartition("_")[2])
        lists = self.rank_items(ranker, queries, split, k)
        return self.compute_user_metrics(lists, queries, metric)

    def compute_staleness_curve(
        self, ranker: Ranker, queries: Queries, split: int, staleness_minutes: tuple[float, ...]
    ) -> list[float]:
        """Return Recall@20 with each number of minutes withheld from the histories."""
        recalls = []
        for minutes in staleness_minutes:
            stale_queries = self.log.withhold_recent_events(queries, minutes)
            user_recalls = self.evaluate_ranker(ranker, stale_queries, split, "recall_at_20")
            recalls.append(float(user_recalls.mean()))
        return recalls

    def get_ratings(self, device: torch.device) -> "RatingDataset":
        return RatingDataset(self, device)


@dataclass
class RatingDataset:
    """The ratings of an EncodedDataset, as tensors on `device`."""

    dataset: EncodedDataset
    device: torch.device

    @cached_property
    def splits(self) -> list[Examples]:
        """For each split, the user and item indices as features and the ratings as targets."""
        log, splits = self.dataset.log, []
        arrays = (log.users, log.items, self.dataset.table[RATING].to_numpy())
        for split in (TRAIN, VAL, TEST):
            mask = log.splits == split
            users, items, ratings = (torch.from_numpy(a[mask]).to(self.device) for a in arrays)
            splits.append(Examples((users, items), ratings))
        return splits

    @property
    def mean_rating(self) -> float:
        """Of the training split."""
        return self.splits[TRAIN].targets.double().mean().item()

    def get_users(self, split: int) -> Array:
        return np.asarray(self.splits[split].features[0].cpu())

    @torch.no_grad()
    def predict(self, model: Rater, split: int) -> FloatArray:
        """Return the predictions, clipped to the range of the training ratings."""
        ratings = model.predict_ratings(*self.splits[split].features)
        return ratings.clamp(*self.dataset.catalogue.rating_range).double().cpu().numpy()

    def compute_squared_errors(self, model: Rater, split: int) -> FloatArray:
        errors: FloatArray = self.predict(model, split) - self.splits[split].targets.cpu().numpy()
        return errors**2

    def compute_validation_errors(self, model: Rater) -> FloatArray:
        """Return each validation user's mean squared error."""
        return average_by_user(self.get_users(VAL), self.compute_squared_errors(model, VAL))
