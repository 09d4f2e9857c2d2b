"""Infer the time, rating, event type, query and item content columns of an event log."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.inference.column_names import GROUP_WORDS, split_column_name
from ctrflow.data.inference.column_roles import read_as_text
from ctrflow.data.inference.numeric_columns import NumericColumn, parse_numeric_column
from ctrflow.data.inference.time_columns import MIN_UNIX_SECONDS, is_time_column, rank_time_columns
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.errors import InputError

RATING_WORDS = {"rating", "ratings", "stars", "star", "overall", "score"}
EVENT_TYPE_WORDS = {"event", "action", "behavior", "behaviour", "interaction", "activity"}
TYPE_WORDS = {"type", "name", "kind"}
TITLE_WORDS = ("title", "name", "description")
"""In order of preference."""
CATEGORY_WORDS = {"category", "genre", "department"}
ASPECT_WORDS = {
    *CATEGORY_WORDS,
    *("categories", "subcategory", "genres", "tags", "brand", "manufacturer", "publisher"),
    *("author", "artist", "director", "color", "colour", "material"),
}
MAX_RATING = 100
MAX_UNNAMED_RATING = 10
MAX_EVENT_TYPE_COUNT = 20
MAX_VARYING_FRACTION = 0.05
"""A column describes the item if at most this fraction of repeated items have another value."""


class EventRoles(NamedTuple):
    columns: dict[str, str | list[str]]
    """Column names, by their keys under `columns`."""
    ratings: pa.Array | None


def infer_event_roles(batch: RawBatch, user: str, item: str, has_header: bool) -> EventRoles:
    """Without a header, only the time and the rating are inferred, from their values."""
    texts = {}
    for name in batch.columns:
        with suppress(InputError):
            texts[name] = read_as_text(batch, name)
    items = batch.read_categories([item])[0]
    texts = {
        name: text
        for name, text in texts.items()
        if name not in (user, item) and len(text.drop_null().unique()) > 1
    }
    item_attributes = [name for name, text in texts.items() if _is_item_attribute(items, text)]
    numbers = {
        name: parse_numeric_column(batch, name, text)
        for name, text in texts.items()
        if not pa.types.is_nested(batch.columns[name].type)
    }
    time_names = [
        name for name in numbers if _is_time(name, texts[name], numbers[name], has_header)
    ]
    ratings = {
        name: column.values
        for name, column in numbers.items()
        if column and name not in item_attributes and _is_rating(name, column, has_header)
    }
    candidates = {
        "time": list(rank_time_columns(batch, time_names)),
        "rating": sorted(ratings, key=lambda name: "rating" not in split_column_name(name)),
        "event": [name for name in numbers if _is_event_type(name, texts[name])],
        "query": [
            name
            for name in numbers
            if "query" in split_column_name(name)
            and pc.and_(items.is_null(), texts[name].is_valid()).true_count
        ],
    }
    roles = {key: names[0] for key, names in candidates.items() if names}
    is_text = {
        name: name in numbers and not numbers[name]
        for name in item_attributes
        if name not in (*time_names, *roles.values())
    }
    return EventRoles(roles | _assign_content_roles(is_text), ratings.get(roles.get("rating", "")))


def _is_time(name: str, text: pa.Array, numbers: NumericColumn | None, has_header: bool) -> bool:
    if numbers and not has_header:
        return bool(pc.min(numbers.values).as_py() >= MIN_UNIX_SECONDS)
    return is_time_column(name, text, numbers.values if numbers else None)


def _is_rating(name: str, numbers: NumericColumn, has_header: bool) -> bool:
    minimum, maximum = pc.min_max(numbers.values).as_py().values()
    if has_header:
        return bool(RATING_WORDS & set(split_column_name(name)[-1:])) and maximum <= MAX_RATING
    return bool(minimum >= 0 and maximum <= MAX_UNNAMED_RATING)


def _is_event_type(name: str, text: pa.Array) -> bool:
    words = set(split_column_name(name))
    has_type_name = words & EVENT_TYPE_WORDS and words <= EVENT_TYPE_WORDS | TYPE_WORDS
    return bool(has_type_name) and len(text.unique()) <= MAX_EVENT_TYPE_COUNT


def _is_item_attribute(items: pa.Array, values: pa.Array) -> bool:
    """Whether a row's value almost always equals that of the previous row of the same item."""
    is_valid = pc.and_(items.is_valid(), values.is_valid())
    item_codes, value_codes = (
        array.filter(is_valid).dictionary_encode().indices.to_numpy() for array in (items, values)
    )
    order = item_codes.argsort(kind="stable")
    is_changed = (np.diff(value_codes[order]) != 0)[np.diff(item_codes[order]) == 0]
    return bool(len(is_changed) and is_changed.mean() <= MAX_VARYING_FRACTION)


def _assign_content_roles(is_text: Mapping[str, bool]) -> dict[str, str | list[str]]:
    """`is_text` has the columns that describe the item, and whether each holds plain text."""
    words = {name: set(split_column_name(name)) for name in is_text}
    aspects = [name for name in is_text if words[name] & ASPECT_WORDS]
    titles = [
        name
        for word in TITLE_WORDS
        for name in is_text
        if is_text[name] and word in words[name] and not words[name] & (ASPECT_WORDS | GROUP_WORDS)
    ]
    categories = [name for name in aspects if is_text[name] and words[name] & CATEGORY_WORDS]
    roles: dict[str, str | list[str]] = {
        key: names[0] for key, names in (("title", titles), ("category", categories)) if names
    }
    if aspects := [name for name in aspects if name not in categories[:1]]:
        roles["aspects"] = aspects
    return roles
