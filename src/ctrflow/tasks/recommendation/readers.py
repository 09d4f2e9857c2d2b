"""Read events and item tables, for training and for recommending."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.config.data import DataConfig
from ctrflow.data.categories import CategoryIndex, encode_categories
from ctrflow.data.fingerprint import compute_fingerprint, fingerprint_data
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.locations import Location
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.join_keys import read_keys, reject_duplicate_keys
from ctrflow.data.schema import TIME
from ctrflow.data.string_index import ABSENT
from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.config import EventColumns, EventSampleConfig, EventSource
from ctrflow.tasks.recommendation.ids import mask_placeholders
from ctrflow.tasks.recommendation.recipe import RecommendRecipe
from ctrflow.tasks.recommendation.schema import (
    ASPECTS,
    CATEGORY,
    EVENT,
    ITEM,
    QUERY,
    RATING,
    REVIEW,
    TITLE,
    USER,
)

MOVIELENS_FILE_PATTERNS = ("ratings.*", "u.data")


def get_events_location(data: DataConfig, columns: EventColumns) -> Location:
    side_tables = [columns.items] if columns.items else []
    return Location(data.path or "", data.file, side_tables, MOVIELENS_FILE_PATTERNS)


def fingerprint_events(recipe: RecommendRecipe) -> EventSource:
    data, columns = recipe.data, recipe.columns
    selection = select_event_columns(columns, data.encoding)
    source = fingerprint_data(data, get_events_location(data, columns), selection)
    vectors_fingerprint = None
    if data.word_vectors:
        vectors_fingerprint = compute_fingerprint(Location(data.word_vectors).list_source_files())
    return EventSource(
        **dict(source),
        columns=columns,
        word_vectors=data.word_vectors,
        vectors_fingerprint=vectors_fingerprint,
    )


def select_event_columns(columns: EventColumns, encoding: str) -> ColumnSelection:
    names = [columns.user, *columns.item_columns, *columns.detail_columns]
    if columns.review:
        names.append(columns.review)
    if not columns.items:
        names.extend(columns.content_columns)
    return ColumnSelection(
        tuple(names),
        orders=[columns.order] if columns.order else [],
        encoding=encoding,
        dialect=columns,
        numeric=[columns.rating] if columns.rating else [],
    )


def read_events(batch: RawBatch, columns: EventColumns) -> pa.Table:
    """Parse those of `columns` that `batch` has, and give them the names of `schema`."""
    arrays = {}
    for key, name in ((USER, columns.user), (TIME, columns.time), (EVENT, columns.event)):
        if name and name in batch.columns:
            (arrays[key],) = batch.read_categories([name])
    arrays[ITEM] = read_keys(batch, columns.item_columns)
    if EVENT in arrays:
        arrays[EVENT] = pc.utf8_lower(arrays[EVENT])
    if columns.rating and columns.rating in batch.columns:
        (arrays[RATING],) = batch.read_numbers([columns.rating])
    for key, name in ((QUERY, columns.query), (REVIEW, columns.review)):
        if name and name in batch.columns:
            arrays[key] = batch.read_multiline_text(name)
    if any(name in batch.columns for name in columns.content_columns):
        arrays |= _read_content(batch, columns)
    return pa.table(arrays)


def has_item_or_query(events: pa.Table) -> pa.ChunkedArray:
    has_item = events[ITEM].is_valid()
    return pc.or_(has_item, events[QUERY].is_valid()) if QUERY in events.schema.names else has_item


def matches_filters(events: pa.Table, config: EventSampleConfig) -> pa.Array:
    """Whether each row passes `rating_above` and `events`. A missing value passes."""
    mask = np.ones(len(events), bool)
    if config.rating_above is not None and RATING in events.schema.names:
        mask &= ~(events[RATING].to_numpy() <= np.float32(config.rating_above))
    if config.events and EVENT in events.schema.names:
        event_types = encode_categories(pa.array([name.lower() for name in config.events]))
        index = CategoryIndex(event_types.dictionary)
        mask &= index.find_indices(events[EVENT].dictionary_encode()) != ABSENT
    return pa.array(mask)


def select_item_columns(columns: EventColumns, encoding: str) -> ColumnSelection:
    key_columns = columns.item_key_columns
    return ColumnSelection(
        (*key_columns, *columns.content_columns),
        hints=dict.fromkeys(key_columns, "set columns.item_key to the table's id column"),
        orders=[columns.item_order] if columns.item_order else [],
        encoding=encoding,
        headerless_requirement="columns.item_order",
        dialect=columns,
        numeric=(),
    )


def read_item_file(path: Path, columns: EventColumns, encoding: str) -> tuple[pa.Table, int]:
    batches = read_raw_batches([path], select_item_columns(columns, encoding))
    return read_items(batches, columns, str(path))


def read_items(
    batches: Iterable[RawBatch], columns: EventColumns, source: str
) -> tuple[pa.Table, int]:
    """Return the id and content of each item, and the number of rows excluded for a missing id."""
    tables, key_columns = [], columns.item_key_columns
    for batch in filter(len, batches):
        ids = mask_placeholders(read_keys(batch, key_columns))
        tables.append(pa.table({ITEM: ids} | _read_content(batch, columns)))
    if not tables:
        raise InputError(f"{source}: there are no data rows")
    rows, location = pa.concat_tables(tables), f"{source}, column {', '.join(key_columns)}"
    items = rows.filter(rows[ITEM].is_valid()).combine_chunks()
    if not len(items):
        raise InputError(f"{location}: the item id is missing in every row")
    reject_duplicate_keys(items[ITEM], location)
    return items, len(rows) - len(items)


def _read_content(batch: RawBatch, columns: EventColumns) -> dict[str, pa.Array]:
    """Return the title, category and aspects as text. Each aspect is a line `column=value`."""
    nulls = pa.nulls(len(batch), pa.string())
    title, category = columns.title or "", columns.category or ""
    aspect_texts = []
    for name in columns.aspects:
        if name in batch.columns:
            values = pc.binary_join(batch.read_lists(name, columns.separator), f"\n{name}=")
            lines = pc.binary_join_element_wise(f"{name}=", values, "\n", "")
            aspect_texts.append(pc.if_else(pc.equal(values, ""), "", lines))
    aspects = pc.binary_join_element_wise(*aspect_texts, "") if aspect_texts else nulls
    return {
        TITLE: batch.read_multiline_text(title) if title in batch.columns else nulls,
        CATEGORY: batch.read_categories([category])[0] if category in batch.columns else nulls,
        ASPECTS: pc.if_else(pc.equal(aspects, ""), None, aspects),
    }
