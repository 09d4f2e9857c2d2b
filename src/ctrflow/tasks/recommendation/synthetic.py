"""Generate a browsing log with user preferences, session topics, new items and reviews."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

TOPIC_COUNT, STYLE_COUNT, BRAND_COUNT = 24, 8, 12
START_TIME, DURATION_SECONDS = 1_700_000_000, 30 * 86_400
EVENTS_PER_SESSION, MEAN_INTERVAL_SECONDS = 8, 60
SESSIONS_PER_USER = 6
REVIEWS_BY_RATING = np.array(
    ["broken useless", "poor flimsy", "fair plain", "good solid", "superb lovely"]
)


def generate_events(row_count: int) -> pa.Table:
    """Return `row_count` events, from a fixed seed.

    A session has one topic: the user's preferred one with probability 0.5, or else a random one.
    A user also has a preferred style. An eighth of the items appear only in the last 30%.
    """
    rng = np.random.default_rng(2021)
    session_count = math.ceil(row_count / EVENTS_PER_SESSION)
    user_count = max(session_count // SESSIONS_PER_USER, 1)
    group_size = min(max(row_count // 4_000, 3), 100)  # Items of one topic and style.
    item_count = TOPIC_COUNT * STYLE_COUNT * group_size

    sessions = np.arange(row_count) // EVENTS_PER_SESSION
    session_users = rng.integers(user_count, size=session_count)
    preferred_topics = rng.integers(TOPIC_COUNT, size=user_count)[session_users]
    random_topics = rng.integers(TOPIC_COUNT, size=session_count)
    topics = np.where(rng.random(session_count) < 0.5, preferred_topics, random_topics)[sessions]
    users = session_users[sessions]
    preferred_styles = rng.integers(STYLE_COUNT, size=user_count)[users]
    has_preferred_style = rng.random(row_count) < 0.6
    random_styles = (STYLE_COUNT * rng.random(row_count) ** 2).astype(int)
    styles = np.where(has_preferred_style, preferred_styles, random_styles)
    intervals = rng.integers(1, 2 * MEAN_INTERVAL_SECONDS, (session_count, EVENTS_PER_SESSION))
    session_starts = rng.integers(DURATION_SECONDS, size=(session_count, 1))
    times = (session_starts + intervals.cumsum(1)).ravel()[:row_count]

    indices_in_group = (group_size * rng.random(row_count) ** 2).astype(int)
    items = (topics * STYLE_COUNT + styles) * group_size + indices_in_group
    is_late_item = (np.arange(item_count) % group_size > 0) & (rng.random(item_count) < 1 / 8)
    is_unreleased = is_late_item[items] & (times < 0.7 * DURATION_SECONDS)
    items = np.where(is_unreleased, items - indices_in_group, items)
    is_search = (np.arange(row_count) % EVENTS_PER_SESSION == 0) & (rng.random(row_count) < 0.5)
    biases = rng.normal(0, 0.6, user_count)[users] + rng.normal(0, 0.6, item_count)[items]
    ratings = np.rint(3.4 + biases + rng.normal(0, 0.6, row_count)).clip(1, 5).astype(int)

    topic_names = _format_names("topic", topics)
    titles = pc.binary_join_element_wise(_format_names("style", styles), topic_names, " ")
    event_columns = {
        "user": users,
        "time": START_TIME + times,
        "event": np.where(is_search, "search", "view"),
        "query": pc.if_else(is_search, topic_names, None),
    }
    item_columns = {
        "item": pa.array(items),
        "title": titles,
        "category": _format_names("shelf", topics // 4),
        "brand": _format_names("brand", rng.integers(BRAND_COUNT, size=item_count)[items]),
        "rating": pa.array(ratings),
        "review": pc.binary_join_element_wise(
            pa.array(REVIEWS_BY_RATING[ratings - 1]), titles, " "
        ),
    }
    for name, values in item_columns.items():
        event_columns[name] = pc.if_else(is_search, None, values)
    return pa.table(event_columns).sort_by("time")


def write_synthetic_events(row_count: int, directory: Path) -> list[Path]:
    path = directory / "generated.parquet"
    pq.write_table(generate_events(row_count), path)
    return [path]


def _format_names(prefix: str, indices: NDArray[np.integer]) -> pa.Array:
    """Append a letter for each index, because the review tokenizer drops digits."""
    return pa.array([f"{prefix}{chr(ord('a') + index)}" for index in range(26)]).take(indices)
