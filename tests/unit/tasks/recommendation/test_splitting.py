"""The split step and its strategies."""

import numpy as np
import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.config import EventSplitConfig
from ctrflow.tasks.recommendation.schema import TEST, TRAIN, VAL
from ctrflow.tasks.recommendation.split_strategies import split_by_time
from ctrflow.testing.event_pipeline import BROWSING_COLUMNS, EventPipeline
from tests.support.events import BROWSING_LOG


@pytest.mark.parametrize("seed", range(3))
def test_split_by_user_has_disjoint_users_and_20_percent_targets(tmp_path, seed):
    dataset = EventPipeline(BROWSING_LOG, tmp_path, split={"seed": seed, "max_queries": 9}).dataset
    events = BROWSING_LOG.loc[dataset.table["row"].to_numpy()]
    training = events[dataset.log.is_training]
    assert training["user"].nunique() == BROWSING_LOG["user"].nunique() - 18
    for queries in map(dataset.log.get_queries, (VAL, TEST)):
        bounds = zip(queries.histories.get_bounds(), queries.targets.get_bounds(), strict=True)
        for history_bounds, target_bounds in bounds:
            history, targets = events[slice(*history_bounds)], events[slice(*target_bounds)]
            (user,) = {*history["user"], *targets["user"]}
            user_items = BROWSING_LOG.loc[BROWSING_LOG["user"] == user, "item"]
            known_items = set(user_items) & set(training["item"])
            assert user not in set(training["user"])
            assert sorted([*history["item"], *targets["item"]]) == sorted(known_items)
            assert len(targets) == len(known_items) // 5


@pytest.mark.parametrize("max_queries", [9, 10_000])
def test_split_by_last_item_holds_out_two_items_in_time_and_source_order(tmp_path, max_queries):
    log = BROWSING_LOG.assign(time=BROWSING_LOG["time"] // 600 * 600)  # Many equal times.
    split = {"by": "last", "max_queries": max_queries}
    dataset = EventPipeline(log, tmp_path, columns=BROWSING_COLUMNS, split=split).dataset
    events = log.loc[dataset.table["row"].to_numpy()].assign(split=dataset.log.splits)
    sequences = log.dropna(subset="item").drop_duplicates(["user", "item"], keep="last")
    for split, offset in ((VAL, -2), (TEST, -1)):
        queries = dataset.log.get_queries(split)
        assert len(queries.users) == min(max_queries, log["user"].nunique())
        bounds = zip(queries.histories.get_bounds(), queries.targets.get_bounds(), strict=True)
        for history_bounds, target_bounds in bounds:
            history, targets = events[slice(*history_bounds)], events[slice(*target_bounds)]
            (user,) = {*history["user"], *targets["user"]}
            expected = sequences.loc[sequences["user"] == user, "item"].tolist()
            assert targets["item"].tolist() == [expected[offset]]
            assert history["item"].dropna().tolist() == expected[:offset]
            training = events[(events["user"] == user) & (events["split"] == TRAIN)]
            assert training["item"].dropna().tolist() == expected[:-2]


def test_bursts_of_several_users_do_not_move_the_time_boundaries():
    users = np.append(np.arange(2000) % 100, np.arange(3000) % 3 + 100)
    items, times = np.zeros_like(users), np.arange(len(users))
    config = EventSplitConfig(by="time")
    actual = split_by_time(users, items, times, config).splits
    expected = split_by_time(users[:2000], items[:2000], times[:2000], config).splits
    assert np.array_equal(actual[:2000], expected)


def test_split_with_too_few_users_is_rejected(tmp_path):
    message = r"split\.by=user leaves fewer than two users with 5 or more known items in the val"
    with pytest.raises(InputError, match=message):
        EventPipeline(BROWSING_LOG[:40], tmp_path, columns={"time": "time"})
