"""The rating objective: predict a user's rating of an item."""

from pathlib import Path
from typing import TYPE_CHECKING, override

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array, FloatArray
from ctrflow.data.io.partitions import write_part
from ctrflow.data.schema import PREDICTION, ROW, SPLIT, SPLITS, TIME
from ctrflow.metrics.estimate import Estimate
from ctrflow.metrics.intervals import (
    MetricSamples,
    compute_mean_influence,
    estimate_difference,
    estimate_metric,
)
from ctrflow.tasks.recommendation.config import EventColumns, EventSplitConfig
from ctrflow.tasks.recommendation.export import Signature
from ctrflow.tasks.recommendation.indexing import IndexedSample
from ctrflow.tasks.recommendation.metrics import (
    assign_popularity_bins,
    average_by_user,
    compute_bin_means,
    compute_mean_item_popularity,
    encode_users,
)
from ctrflow.tasks.recommendation.objectives.base import Objective
from ctrflow.tasks.recommendation.records import Catalogue, Evaluation
from ctrflow.tasks.recommendation.schema import (
    CONSTANT,
    ITEM,
    MEAN_ITEM_POPULARITY,
    NO_ITEM,
    RATING,
    USER,
    USERS,
)
from ctrflow.tasks.recommendation.split_strategies import SplitAssignment, split_ratings

if TYPE_CHECKING:
    from ctrflow.tasks.recommendation.dataset import EncodedDataset
    from ctrflow.tasks.recommendation.models.base import Rater
    from ctrflow.training.device import Hardware


class RatingObjective(Objective["Rater"]):
    predictor_type = "rater"
    label_columns = (RATING,)

    @override
    def assign_splits(self, events: pa.Table, config: EventSplitConfig) -> SplitAssignment:
        users, items, times = (events[name].to_numpy() for name in (USER, ITEM, TIME))
        rated_items = np.where(np.isnan(events[RATING].to_numpy()), NO_ITEM, items)
        return split_ratings(users, rated_items, times, config)

    @override
    def get_id_fields(self, columns: EventColumns) -> dict[str, str]:
        return {columns.item_name: ITEM, columns.user: USER}

    @override
    def compute_rating_range(self, events: pa.Table, is_training: Array) -> tuple[float, float]:
        ratings = events[RATING].to_numpy()[is_training]
        return ratings.min(), ratings.max()

    @override
    def write_features(
        self, sample: IndexedSample, encoded_directory: Path, encoder_directory: Path
    ) -> None:
        training_user_ids = sample.user_ids[: sample.training_user_count]
        write_part(encoder_directory / USERS, 0, pa.table({USER: training_user_ids}))

    @override
    def predict_split(
        self, dataset: "EncodedDataset", model: "Rater", hardware: "Hardware", split: int
    ) -> pa.Table:
        """Return a row for each rating, in source order."""
        log, ratings = dataset.log, dataset.table[RATING]
        training_users, training_items = log.users[log.is_training], log.items[log.is_training]
        mean_rating = average_by_user(training_users, ratings.to_numpy()[log.is_training]).mean()
        popularity_by_user = compute_mean_item_popularity(
            training_users, training_items, dataset.popularity, log.users.max() + 1
        )
        mask = log.splits == split
        users = log.users[mask]
        columns = {
            ROW: dataset.table[ROW].filter(mask),
            SPLIT: pa.repeat(SPLITS[split], len(users)),
            USER: dataset.get_user_ids(users),
            ITEM: log.items[mask],
            RATING: ratings.filter(mask),
            PREDICTION: dataset.get_ratings(hardware.device).predict(model, split),
            MEAN_ITEM_POPULARITY: popularity_by_user[users],
            CONSTANT: np.full(len(users), mean_rating),
        }
        return pa.table(columns).sort_by(ROW)

    @override
    def evaluate(
        self, val: pa.Table, test: pa.Table, catalogue: Catalogue
    ) -> tuple[Evaluation, dict[str, FloatArray]]:
        val_samples = _compute_error_metrics(encode_users(val), _compute_errors(val, PREDICTION))
        metrics = {f"val_{name}": samples.values[0] for name, samples in val_samples.items()}
        evaluation, influences = measure_ratings(test)
        return evaluation.model_copy(update={"metrics": metrics | evaluation.metrics}), influences

    @override
    def build_signature(self, columns: EventColumns) -> Signature:
        return Signature(
            required_columns=(columns.user, *columns.item_columns),
            optional_columns=[],
            output_types={PREDICTION: "double"},
            predict_parameters={},
        )


def measure_ratings(test: pa.Table) -> tuple[Evaluation, dict[str, FloatArray]]:
    """Return the metrics of a table of `predict_split`, and each user's influences."""
    users, errors = encode_users(test), _compute_errors(test, PREDICTION)
    test_samples = _compute_error_metrics(users, errors)
    constant_rmse = _compute_error_metrics(users, _compute_errors(test, CONSTANT))["rmse"]

    metrics = {
        "rmse_per_rating": np.mean(errors**2) ** 0.5,
        "mae_per_rating": np.abs(errors).mean(),
    }
    mse_by_bin = compute_bin_means(
        "mse", average_by_user(users, errors**2), assign_popularity_bins(test, users)
    )
    evaluation = Evaluation(
        primary_metric="rmse",
        secondary_metric="mae",
        metrics=metrics,
        intervals={
            name: estimate_metric(name, samples.values[0], samples.influence)
            for name, samples in test_samples.items()
        },
        constant_difference=estimate_difference(
            test_samples["rmse"], constant_rmse, comparison_count=1
        ),
        test_row_count=len(test),
        user_count=len(constant_rmse.influence),
        by_item_popularity=[mse and _take_square_root(mse) for mse in mse_by_bin],
    )
    return evaluation, {name: samples.influence for name, samples in test_samples.items()}


def _compute_errors(predictions: pa.Table, column: str) -> FloatArray:
    errors: FloatArray = predictions[column].to_numpy() - predictions[RATING].to_numpy()
    return errors


def _compute_error_metrics(users: Array, errors: FloatArray) -> dict[str, MetricSamples]:
    """Return RMSE and MAE with equal weight for every user, and each user's influence on them."""
    user_mse, user_mae = average_by_user(users, errors**2), average_by_user(users, np.abs(errors))
    rmse = float(user_mse.mean() ** 0.5)
    return {
        "rmse": MetricSamples([rmse], compute_mean_influence(user_mse) / (2 * rmse or 1)),
        "mae": MetricSamples([float(user_mae.mean())], compute_mean_influence(user_mae)),
    }


def _take_square_root(estimate: Estimate) -> Estimate:
    return Estimate(**{name: max(value, 0) ** 0.5 for name, value in estimate})
