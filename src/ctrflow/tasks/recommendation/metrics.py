"""Aggregate metrics by user, and by bins of users."""

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array, FloatArray
from ctrflow.metrics.estimate import Estimate
from ctrflow.metrics.intervals import estimate_mean
from ctrflow.tasks.recommendation.schema import MEAN_ITEM_POPULARITY, USER

MAX_LIST_LENGTH = 100
BIN_PERCENTILES = (10, 50, 90)
"""The edges of the four bins of users."""


def compute_group_means(groups: Array, values: Array, group_count: int) -> FloatArray:
    """Return the mean of `values` in each group, or NaN for an empty group."""
    sizes = np.bincount(groups, minlength=group_count)
    sums = np.bincount(groups, values, group_count)
    means: FloatArray = sums / np.where(sizes > 0, sizes, np.nan)
    return means


def average_by_user(users: Array, values: Array) -> FloatArray:
    """Return the mean of `values` for each user that has any, in ascending order of `users`.

    Metrics are means of these, so that every user has the same weight.
    """
    counts = np.bincount(users)
    means: FloatArray = np.bincount(users, values)[counts > 0] / counts[counts > 0]
    return means


def compute_mean_item_popularity(
    groups: Array, items: Array, popularity: Array, group_count: int
) -> FloatArray:
    """Return the mean log popularity of each group's items."""
    return compute_group_means(groups, np.log1p(popularity[items]), group_count)


def assign_percentile_bins(values: FloatArray) -> Array:
    """Return each value's bin, from 0 to 3, or -1 for NaN."""
    is_valid = ~np.isnan(values)
    edges = np.percentile(values[is_valid], BIN_PERCENTILES) if is_valid.any() else np.zeros(0)
    return np.where(is_valid, np.searchsorted(edges, values), -1)


def compute_bin_means(metric: str, values: FloatArray, bins: Array) -> list[Estimate | None]:
    bin_count = len(BIN_PERCENTILES) + 1
    return [estimate_mean(metric, values[bins == index]) for index in range(bin_count)]


def encode_users(predictions: pa.Table) -> Array:
    """Return a user index for each row, numbering the users in order of appearance."""
    indices: Array = predictions[USER].combine_chunks().dictionary_encode().indices.to_numpy()
    return indices


def assign_popularity_bins(predictions: pa.Table, users: Array) -> Array:
    """Bin each user by the mean item popularity of their rows that have a history."""
    popularity = predictions[MEAN_ITEM_POPULARITY].to_numpy()
    has_history = ~np.isnan(popularity)
    user_means = compute_group_means(users[has_history], popularity[has_history], users.max() + 1)
    return assign_percentile_bins(user_means)
