"""Encode the raw histories that are passed to a saved ranking model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.config.data import normalize_column_name
from ctrflow.data.categories import CategoryIndex, encode_categories
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.schema import TIME
from ctrflow.data.string_index import ABSENT, NULL, StringIndex
from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.config import EventColumns
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.ids import count_unknown_ids, format_item_ids, mask_placeholders
from ctrflow.tasks.recommendation.item_features import ContentEncoder, extract_content
from ctrflow.tasks.recommendation.readers import matches_filters, read_events, select_event_columns
from ctrflow.tasks.recommendation.records import Catalogue
from ctrflow.tasks.recommendation.schema import EVENT, ITEM, USER
from ctrflow.tasks.shift import UnknownCounts


class Request(NamedTuple):
    users: pa.Array
    histories: Histories
    seen: Histories
    """`histories`, plus the events that the sample filters exclude, such as low ratings."""
    content: NDArray[np.int32]
    """Of searches and unknown items, whose indices follow those of the catalogue."""
    unknown_counts: UnknownCounts
    """Of the items of input events. One is unseen if the model has neither its id nor content."""
    anonymous_count: int
    """Rows that were excluded because their user id is missing."""


def select_history_columns(columns: EventColumns, encoding: str) -> ColumnSelection:
    """Select all columns, to tell a file with no user column from one that misnames it."""
    selection = select_event_columns(columns, encoding)
    return selection._replace(required=columns.item_columns, optional=None)


def read_request(
    batches: Iterable[RawBatch],
    catalogue: Catalogue,
    item_index: StringIndex,
    sort_by_time: bool,
    content_encoder: ContentEncoder | None,
) -> Request:
    """Group the events by user. With `content_encoder`, encode searches and unknown items too."""
    columns = catalogue.columns
    tables = [
        read_events(_rename_columns(batch, columns), columns) for batch in filter(len, batches)
    ]
    empty_table = pa.schema({USER: pa.string(), ITEM: pa.string()}).empty_table()
    events = pa.concat_tables([empty_table, *tables], promote_options="default").combine_chunks()
    row_count, source_rows = len(events), np.arange(len(events))
    has_users = any(USER in table.schema.names for table in tables)
    if has_users:
        source_rows = np.flatnonzero(mask_placeholders(events[USER]).is_valid())
        events = events.take(source_rows) if len(source_rows) < row_count else events
        if not len(events):
            raise InputError(f"column {columns.user}: the user id is missing in every row")
    if has_users and not catalogue.case_sensitive_users:
        users = encode_categories(events[USER])
    else:
        users = events[USER].combine_chunks().dictionary_encode("encode")
    user_indices = users.indices.to_numpy()

    items = _find_item_indices(events[ITEM], item_index)
    has_item = items != NULL
    content = np.zeros((0, 0), np.int32)
    if content_encoder and len(unknown_rows := np.flatnonzero(items < 0)):
        content = content_encoder.encode(extract_content(events.take(unknown_rows)))
        has_content = content.any(1)
        content = content[has_content]
        items[unknown_rows[has_content]] = len(item_index.values) + np.arange(len(content))

    rows, times = np.flatnonzero(items >= 0), np.arange(len(items))
    if sort_by_time and columns.time and TIME in events.schema.names and len(rows):
        from ctrflow.data.io.timestamp_parser import rank_times  # Loads pandas.

        time_settings = columns.time, columns.time_format, columns.time_unit
        times[rows] = rank_times(
            events[TIME].take(rows), source_rows[rows], *time_settings, strict=False
        )
    rows = rows[np.lexsort((has_item[rows], times[rows], user_indices[rows]))]
    event_types = encode_event_types(events, catalogue.event_types)

    def build_histories(sorted_rows: NDArray[np.intp]) -> Histories:
        bounds = np.searchsorted(user_indices[sorted_rows], np.arange(len(users.dictionary) + 1))
        return Histories(items[sorted_rows], event_types[sorted_rows], bounds[:-1], bounds[1:])

    is_input = np.asarray(matches_filters(events, catalogue.filters))
    # The validation rates cover only events that pass the filters.
    is_counted = has_item & is_input
    item_ids = format_item_ids(events[ITEM].combine_chunks().filter(is_counted), columns)
    return Request(
        users=users.dictionary,
        histories=build_histories(rows[is_input[rows]]),
        seen=build_histories(rows),
        content=content,
        unknown_counts=count_unknown_ids(columns.item_name, item_ids, items[is_counted]),
        anonymous_count=row_count - len(events),
    )


def _find_item_indices(ids: pa.ChunkedArray, item_index: StringIndex) -> NDArray[np.int32]:
    """Return each id's index, NULL for a missing id or a placeholder, or else ABSENT."""
    indices = item_index.find_indices(ids)
    if len(absent_rows := np.flatnonzero(indices == ABSENT)):
        is_placeholder = np.asarray(mask_placeholders(ids.take(absent_rows)).is_null())
        indices[absent_rows[is_placeholder]] = NULL
    return indices


def encode_event_types(events: pa.Table, type_names: list[str]) -> NDArray[np.int8]:
    """A missing type gets the code of the most frequent, 1, and an unknown type gets 0."""
    codes = np.full(len(events), 1 if type_names else 0, np.int8)
    if EVENT in events.schema.names:
        indices = CategoryIndex(pa.array(type_names, pa.string())).find_indices(events[EVENT])
        has_type = indices != NULL
        codes[has_type] = indices[has_type] + 1
    return codes


def _rename_columns(batch: RawBatch, columns: EventColumns) -> RawBatch:
    """Give each column the name that it has in `columns`, if the two are equal when normalized."""
    known_names = (
        columns.user,
        *columns.item_columns,
        *columns.detail_columns,
        *columns.content_columns,
    )
    names_by_key = {normalize_column_name(name): name for name in known_names}
    arrays = {
        names_by_key.get(normalize_column_name(name), name): array
        for name, array in batch.columns.items()
    }
    if columns.user not in arrays and arrays.keys() - set(known_names):
        raise InputError(f"{batch.source}: the header has no column {columns.user}")
    return replace(batch, columns=arrays)
