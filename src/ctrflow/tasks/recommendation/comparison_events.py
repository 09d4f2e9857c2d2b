"""The events on which saved recommenders are compared: from new data, or from a run's sample."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.artifacts.manifest import read_summary
from ctrflow.config.data import normalize_column_name
from ctrflow.data.categories import encode_categories
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.locations import Location
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.data.io.partitions import read_column, read_columns
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.io.timestamp_parser import read_seconds
from ctrflow.data.schema import ROW, TIME
from ctrflow.errors import InputError
from ctrflow.tasks.comparison import EvaluationData, LoadedModel, select_unfitted_rows
from ctrflow.tasks.recommendation.config import EventColumns
from ctrflow.tasks.recommendation.fitted_events import FittedEvents, hash_ids
from ctrflow.tasks.recommendation.ids import mask_placeholders
from ctrflow.tasks.recommendation.readers import (
    MOVIELENS_FILE_PATTERNS,
    has_item_or_query,
    matches_filters,
    read_events,
    read_item_file,
    select_event_columns,
)
from ctrflow.tasks.recommendation.records import ModelCard, SampleSummary
from ctrflow.tasks.recommendation.schema import (
    ITEM,
    ITEM_TABLE_DIRECTORY,
    ITEMS,
    NO_ITEM,
    USER,
    USERS,
)

SHARED_COLUMN_KEYS = ("user", "item", "time", "rating", "event", "query")
"""The keys of `columns` that must not name different columns in two compared models."""


class ComparisonEvents(NamedTuple):
    table: pa.Table
    """As the sample step writes it: USER and ITEM are indices, and TIME is a number."""
    user_ids: pa.Array
    item_ids: pa.Array
    has_times: bool
    """False if TIME is only the row's index."""
    item_table: pa.Table | None
    notes: list[str]

    def select_new_events(
        self, models: Mapping[str, LoadedModel[Any]]
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_], list[str]]:
        """Return masks of the item events that pass all filters and of the new ones, and notes."""
        table = self.table
        is_eligible = table[ITEM].to_numpy() >= 0
        for model in models.values():
            is_eligible &= np.asarray(matches_filters(table, model.predictor.card.filters))
        rows = np.flatnonzero(is_eligible)
        user_hashes = hash_ids(self.user_ids)[table[USER].to_numpy()[rows]]
        item_hashes = hash_ids(self.item_ids)[table[ITEM].to_numpy()[rows]]
        times = table[TIME].to_numpy()[rows] if self.has_times else None
        records = ((name, FittedEvents.load(model.directory)) for name, model in models.items())
        fitted_masks = {
            name: record.find_fitted(user_hashes, item_hashes, times) if record else None
            for name, record in records
        }
        is_new = np.zeros(len(table), bool)
        is_new[rows], notes = select_unfitted_rows(fitted_masks, len(rows), "events")
        return is_eligible, is_new, [*self.notes, *notes]


def read_sample_events(sample_directory: Path) -> ComparisonEvents:
    columns = read_summary(sample_directory, SampleSummary).columns
    return ComparisonEvents(
        table=read_columns(sample_directory),
        user_ids=read_column(sample_directory / USERS, USER).combine_chunks(),
        item_ids=read_column(sample_directory / ITEMS, ITEM).combine_chunks(),
        has_times=bool(columns.time),
        item_table=read_columns(sample_directory / ITEM_TABLE_DIRECTORY) if columns.items else None,
        notes=[],
    )


def read_new_events(cards: Mapping[str, ModelCard], data: EvaluationData) -> ComparisonEvents:
    """Read the columns that the models use, and their item table if the data has it."""
    columns = _merge_columns(cards)
    selection = _select_columns(columns, cards.values(), data.encoding)
    item_table = None
    if data.path is None:
        table, row_count = _read_table(read_in_memory(data.source, selection), columns)
    else:
        location = Location(data.path, data.file_pattern, (), MOVIELENS_FILE_PATTERNS)
        with ExitStack() as stack:
            try:
                side_tables = [columns.items] if columns.items else []
                files = stack.enter_context(location._replace(side_tables=side_tables).open_files())
            except InputError:  # The item table is optional. Any other error recurs.
                files = stack.enter_context(location.open_files())
            table, row_count = _read_table(read_raw_batches(files.tables, selection), columns)
            for path in files.side_tables:
                item_table, _ = read_item_file(path, columns, data.encoding)
    users, items = encode_categories(table[USER]), encode_categories(table[ITEM])
    rows = table[ROW].to_numpy()
    has_times = TIME in table.column_names
    times = _read_times(table[TIME], rows, columns) if has_times else rows.astype(np.float64)
    arrays = dict(zip(table.column_names, table.columns, strict=True))
    arrays |= {USER: users.indices, ITEM: items.indices.fill_null(NO_ITEM), TIME: times}
    notes = []
    if len(table) < row_count:
        notes.append(f"{row_count - len(table):,} rows with no user or no item are excluded")
    return ComparisonEvents(
        table=pa.table(arrays),
        user_ids=users.dictionary,
        item_ids=items.dictionary,
        has_times=has_times,
        item_table=item_table,
        notes=notes,
    )


def _merge_columns(cards: Mapping[str, ModelCard]) -> EventColumns:
    """Return the first model's columns, with each unset key from the first model that sets it."""
    (first_name, first), *others = cards.items()
    settings = dict(first.columns)
    for name, card in others:
        for key in SHARED_COLUMN_KEYS:
            values = settings[key], getattr(card.columns, key)
            if all(values) and len({normalize_column_name(str(value)) for value in values}) > 1:
                raise InputError(
                    f"the models must read the same columns.{key}, but {first_name} has "
                    f"{values[0]} and {name} has {values[1]}"
                )
        settings = {key: value or getattr(card.columns, key) for key, value in settings.items()}
    return first.columns.model_copy(update=settings | {"review": None})


def _select_columns(
    columns: EventColumns, cards: Iterable[ModelCard], encoding: str
) -> ColumnSelection:
    """Require the ids, and the columns that determine which events are targets."""
    required = [columns.user, *columns.item_columns]
    for card in cards:
        uses_ratings = card.is_rating_task or card.filters.rating_above is not None
        required += filter(None, [columns.rating] if uses_ratings else [])
        required += filter(None, [columns.event] if card.filters.events else [])
        required += filter(None, [] if card.is_rating_task else [columns.time])
    names = dict.fromkeys((*columns.detail_columns, *columns.content_columns))
    return select_event_columns(columns, encoding)._replace(
        required=list(dict.fromkeys(required)),
        optional=[name for name in names if name not in required],
    )


def _read_table(batches: Iterable[RawBatch], columns: EventColumns) -> tuple[pa.Table, int]:
    """Return the events that have a user and an item or a query, and the number of rows read."""
    tables = [read_events(batch, columns) for batch in filter(len, batches)]
    if not tables:
        raise InputError("the data has no events")
    table = pa.concat_tables(tables, promote_options="default")
    for name in (USER, ITEM):
        index = table.schema.get_field_index(name)
        table = table.set_column(index, name, mask_placeholders(table[name]))
    table = table.append_column(ROW, [np.arange(len(table))])
    events = table.filter(pc.and_(table[USER].is_valid(), has_item_or_query(table)))
    if events[ITEM].null_count == len(events):
        raise InputError(f"no row has both {columns.user} and {columns.item_name}")
    return events, len(table)


def _read_times(
    times: pa.ChunkedArray, rows: NDArray[np.int64], columns: EventColumns
) -> NDArray[np.float64]:
    """Use the training format, or else infer one.

    The unit of Unix time is always inferred, as a wrong one would make fitted events look new.
    """
    try:
        return read_seconds(times, rows, str(columns.time), columns.time_format)
    except InputError:
        return read_seconds(times, rows, str(columns.time), None)
