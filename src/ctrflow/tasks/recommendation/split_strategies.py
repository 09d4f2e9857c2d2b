"""The algorithms behind `split.by`. Each takes one user, item and time per event."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctrflow.arrays import Array, enumerate_within_groups, pack_integers, unpack_integers
from ctrflow.data.schema import SPLITS
from ctrflow.data.splitting import split_by_rank
from ctrflow.tasks.recommendation.config import EventSplitConfig
from ctrflow.tasks.recommendation.histories import sample_by_user
from ctrflow.tasks.recommendation.schema import TEST, TRAIN, VAL

UNUSED = -1
"""The split of an excluded event."""
ITEMS_PER_TARGET = 5
"""One in this many of a held-out user's items is a target, and the others are the history."""
OUTLIER_FACTOR = 10
"""A user is an outlier with more than this multiple of the 99th percentile of event counts."""
MIN_TRIMMED_USERS = 10
"""The percentile is lowered, at most to the 90th, until this many users are above it."""


class SplitAssignment(NamedTuple):
    splits: NDArray[np.int8]
    is_target: NDArray[np.bool_]


def split_by_user(
    users: Array, items: Array, times: Array, config: EventSplitConfig
) -> SplitAssignment:
    """Strong generalization (Liang et al., 2018). The catalogue is the training users' items."""
    rng, user_count = np.random.default_rng(config.seed), users.max() + 1
    held_out_fractions = np.array(config.ratios[1:]) / sum(config.ratios)
    held_out_counts = np.minimum(user_count * held_out_fractions, config.max_queries).astype(int)
    user_counts = [user_count - held_out_counts.sum(), *held_out_counts]
    splits = rng.permutation(np.repeat(np.arange(len(SPLITS), dtype=np.int8), user_counts))[users]

    training_items = items[(splits == TRAIN) & (items >= 0)]
    is_known_item = np.bincount(training_items, minlength=items.max() + 1) > 0
    rows = np.flatnonzero((splits != TRAIN) & (items >= 0))
    # A repeated item could be both a target and part of the history.
    is_usable = is_known_item[items[rows]] & _is_latest(users[rows], items[rows], times[rows])
    splits[rows[~is_usable]] = UNUSED

    rows = rng.permutation(rows[is_usable])
    rows = rows[users[rows].argsort(kind="stable")]
    target_counts = np.bincount(users[rows]) // ITEMS_PER_TARGET
    is_target = np.zeros(len(users), bool)
    is_target[rows] = enumerate_within_groups(users[rows]) < target_counts[users[rows]]
    return SplitAssignment(splits, is_target)


def split_by_time(
    users: Array, items: Array, times: Array, config: EventSplitConfig
) -> SplitAssignment:
    """A user's items at one time are the targets of one query."""
    rng = np.random.default_rng(config.seed)
    _, time_ranks = np.unique(times, return_inverse=True)
    splits, is_target = _split_time_ranks(users, time_ranks, config), np.zeros(len(users), bool)
    shuffled_users = rng.permutation(users.max() + 1)
    for split in (VAL, TEST):
        rows = np.flatnonzero((splits == split) & (items >= 0))
        query_keys = pack_integers(time_ranks[rows], users[rows])
        queries, query_indices = np.unique(query_keys, return_inverse=True)
        _, query_users = unpack_integers(queries)
        is_selected = np.zeros(len(queries), bool)
        is_selected[sample_by_user(shuffled_users[query_users], config.max_queries, rng)] = True
        is_target[rows] = is_selected[query_indices]
    return SplitAssignment(splits, is_target)


def split_by_last_item(
    users: Array, items: Array, times: Array, config: EventSplitConfig
) -> SplitAssignment:
    """Leave-one-out: a user's last item is the test target, and the one before it the validation.

    Only the latest event of a user-item pair is used, since a seen item is never recommended.
    """
    event_ranks, splits = rank_events(items, times), np.full(len(users), TRAIN, np.int8)
    rows = np.flatnonzero(items >= 0)
    is_latest = _is_latest(users[rows], items[rows], event_ranks[rows])
    splits[rows[~is_latest]] = UNUSED
    rows = rows[is_latest]
    rows = rows[np.lexsort((event_ranks[rows], users[rows]))]

    item_counts = np.bincount(users[rows], minlength=users.max() + 1)
    eligible_users = np.flatnonzero(item_counts >= len(SPLITS))
    rng = np.random.default_rng(config.seed)
    held_out_users = rng.permutation(eligible_users)[: config.max_queries]
    user_ends, is_target = item_counts.cumsum()[held_out_users], np.zeros(len(users), bool)
    for split, offset in ((VAL, 3), (TEST, 2)):
        # The searches that lead to a target belong to its split.
        boundaries = np.full(len(item_counts), len(users))
        boundaries[held_out_users] = event_ranks[rows[user_ends - offset]]
        splits[(event_ranks > boundaries[users]) & (splits != UNUSED)] = split
        is_target[rows[user_ends - offset + 1]] = True
    return SplitAssignment(splits, is_target)


def rank_events(items: Array, times: Array) -> Array:
    """Return a distinct rank for each event: by time, then searches first, then by source order."""
    ranks = np.empty(len(times), np.int64)
    ranks[np.lexsort((items >= 0, times))] = np.arange(len(times))
    return ranks


RANKING_STRATEGIES = {"user": split_by_user, "time": split_by_time, "last": split_by_last_item}


def split_ratings(
    users: Array, items: Array, times: Array, config: EventSplitConfig
) -> SplitAssignment:
    """A random split uses only a pair's latest rating, since another would leak a held-out one."""
    rows, splits = np.flatnonzero(items >= 0), np.full(len(users), UNUSED, np.int8)
    if config.by == "time":
        _, time_ranks = np.unique(times[rows], return_inverse=True)
        splits[rows] = _split_time_ranks(users[rows], time_ranks, config)
    else:
        rows = rows[_is_latest(users[rows], items[rows], times[rows])]
        random_ranks = np.random.default_rng(config.seed).permutation(len(rows))
        splits[rows] = split_by_rank(random_ranks, config.ratios)
    return SplitAssignment(splits, splits > TRAIN)


def _split_time_ranks(
    users: Array, time_ranks: Array, config: EventSplitConfig
) -> NDArray[np.int8]:
    """Split at the two times that divide the events by `config.ratios`, ignoring outlier users.

    A burst of one user's events would otherwise fill a split and displace all other users.
    """
    splits, event_counts = split_by_rank(time_ranks, config.ratios), np.bincount(users)
    quantile = np.clip(1 - MIN_TRIMMED_USERS / np.count_nonzero(event_counts), 0.9, 0.99)
    reference_count = np.quantile(event_counts[event_counts > 0], quantile, method="lower")
    is_outlier = event_counts > OUTLIER_FACTOR * reference_count
    if not is_outlier.any():
        return splits
    inlier_times, inlier_ranks = np.unique(time_ranks[~is_outlier[users]], return_inverse=True)
    if len(inlier_times) < len(SPLITS):
        return splits
    inlier_splits = split_by_rank(inlier_ranks, config.ratios)
    starts = [inlier_times[inlier_ranks[inlier_splits == split].min()] for split in (VAL, TEST)]
    return np.searchsorted(starts, time_ranks, side="right").astype(np.int8)


def _is_latest(users: Array, items: Array, times: Array) -> NDArray[np.bool_]:
    """Whether each event is the last of its user-item pair."""
    pairs = pack_integers(users, items)
    order, is_latest = np.lexsort((times, pairs)), np.zeros(len(pairs), bool)
    is_latest[order] = np.diff(pairs[order], append=-1) != 0
    return is_latest
