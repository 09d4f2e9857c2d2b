"""Ranking metrics weight users equally, and are compared with a random ranking."""

import numpy as np
import pandas as pd
import pytest

from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.events import (
    DURATION_SECONDS,
    ITEM_COUNT,
    SPLIT_BY_TIME,
    START_TIME,
    generate_grouped_events,
)


def generate_bot_events(duration_seconds, event_count=10_000):
    rng, end_time = np.random.default_rng(1), START_TIME + DURATION_SECONDS
    times = rng.integers(end_time - duration_seconds, end_time, event_count)
    items, ratings = rng.integers(ITEM_COUNT, size=event_count), rng.integers(1, 6, event_count)
    return pd.DataFrame({"user": "bot", "item": items, "time": times, "rating": ratings})


@pytest.mark.parametrize("duration", [DURATION_SECONDS, 20_000], ids=["continuous", "final burst"])
def test_very_active_user_has_the_weight_of_one_user(tmp_path, duration):
    events = generate_grouped_events()
    with_bot = pd.concat([events, generate_bot_events(duration)])
    settings = {"columns": {"time": "time"}, "split": {"by": "time", "max_queries": 800}}
    expected = EventPipeline(events, tmp_path, **settings).train("ease")
    actual = EventPipeline(with_bot, tmp_path, **settings).train("ease")
    assert actual.result.evaluation.user_count == expected.result.evaluation.user_count + 1
    for name in ("recall_at_20", "recall_at_20_low", "val_recall_at_20", "new_recall_at_20"):
        assert actual.metrics[name] == pytest.approx(expected.metrics[name], abs=0.03)
    (staleness_curve,) = actual.result.diagnostics.staleness
    assert staleness_curve.test[0] == pytest.approx(actual.metrics["recall_at_20"])


@pytest.mark.parametrize("has_signal", [True, False])
@pytest.mark.parametrize("strategy", ["user", "time"])
def test_ease_beats_a_random_ranking_only_with_signal(tmp_path, strategy, has_signal):
    settings = {"columns": {"time": "time"}, "split": {"by": strategy}, "network": {"l2": 1}}
    pipeline = EventPipeline(generate_grouped_events(has_signal), tmp_path, **settings)
    result = pipeline.train("ease").variant_result
    assert result.beats_constant == has_signal
    if not has_signal:
        assert result.constant_difference.low < 0 < result.constant_difference.high


def test_small_catalogue_is_ranked_on_ndcg_because_recall_is_saturated(tmp_path):
    events = generate_grouped_events()
    events["item"] = events["user"] % 4 * 4 + events["item"] % 4
    result = EventPipeline(events, tmp_path, **SPLIT_BY_TIME).train("ease").variant_result
    assert (result.metrics["recall_at_20"], result.primary_metric) == (1, "ndcg_at_100")
    assert result.beats_constant
