"""Queries, their histories, and the sampling of queries."""

import numpy as np
import pytest

from ctrflow.tasks.recommendation.histories import sample_by_user
from ctrflow.tasks.recommendation.schema import TEST, TRAIN, VAL
from ctrflow.testing.event_pipeline import BROWSING_COLUMNS, EventPipeline
from tests.support.events import BROWSING_LOG, create_histories


@pytest.mark.parametrize("minutes", [0, 3])
def test_history_has_all_events_strictly_before_the_query_time(tmp_path, minutes):
    rounded_times = BROWSING_LOG["time"] // 120 * 120
    events = BROWSING_LOG.assign(time=rounded_times).sample(frac=1, random_state=0)
    dataset = EventPipeline(
        events, tmp_path, columns=BROWSING_COLUMNS, split={"by": "time"}
    ).dataset
    log, source_rows = dataset.log, dataset.table["row"].to_numpy()
    users, times = events["user"].to_numpy(), events["time"].to_numpy()
    has_item = events["item"].notna().to_numpy()
    train_times, val_times, test_times = (log.times[log.splits == s] for s in (TRAIN, VAL, TEST))
    assert train_times.max() < val_times.min() and val_times.max() < test_times.min()

    for split in (TRAIN, VAL, TEST):
        queries = log.withhold_recent_events(log.get_queries(split).sample_rows(100), minutes)
        bounds = zip(queries.histories.get_bounds(), queries.targets.get_bounds(), strict=True)
        for history_bounds, target_bounds in bounds:
            history_rows = source_rows[slice(*history_bounds)]
            target_rows = source_rows[slice(*target_bounds)]
            is_user, query_time = users == users[target_rows[0]], times[target_rows[0]]
            is_target = is_user & (times == query_time) & has_item
            is_history = is_user & (times < query_time - 60 * minutes)
            assert set(target_rows) == set(np.flatnonzero(is_target))
            assert set(history_rows) == set(np.flatnonzero(is_history))
            assert (np.diff(times[history_rows]) >= 0).all()


def test_distinct_items_are_sorted_and_below_the_item_count():
    history_indices, items = create_histories([8, 2, 7, 7, 10], [], [1]).get_distinct_items(10)
    assert (history_indices.tolist(), items.tolist()) == ([0, 0, 0, 2], [2, 7, 8, 1])


@pytest.mark.parametrize("seed", range(10))
def test_sample_by_user_is_round_robin(seed):
    rng = np.random.default_rng(seed)
    users = rng.zipf(1.5, 300) % 40
    max_count = rng.integers(1, 350)
    indices = sample_by_user(users, max_count, rng)
    assert len(np.unique(indices)) == len(indices) == min(max_count, len(users))
    available, selected = np.bincount(users, minlength=40), np.bincount(users[indices], None, 40)
    assert (selected >= np.minimum(available, selected.max() - 1)).all()
