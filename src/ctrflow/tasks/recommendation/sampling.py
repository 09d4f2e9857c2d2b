"""The sample step: read and filter the events, and encode their user and item ids."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.artifacts.manifest import create_atomic_directory, write_manifest
from ctrflow.data.categories import encode_categories
from ctrflow.data.fingerprint import open_source
from ctrflow.data.io.cell_counts import CellCounts, sum_cell_counts
from ctrflow.data.io.dialect_inference import resolve_dialect
from ctrflow.data.io.locations import Location
from ctrflow.data.io.partitions import write_part
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.io.timestamp_parser import read_seconds, resolve_time_settings
from ctrflow.data.schema import ROW, TIME
from ctrflow.errors import InputError
from ctrflow.progress import report_progress
from ctrflow.tasks.recommendation.config import (
    MAX_VOCABULARY_SIZE,
    EventColumns,
    EventSampleConfig,
    EventSource,
)
from ctrflow.tasks.recommendation.ids import encode_items, format_item_ids, mask_placeholders
from ctrflow.tasks.recommendation.readers import (
    get_events_location,
    has_item_or_query,
    matches_filters,
    read_events,
    read_item_file,
    select_event_columns,
)
from ctrflow.tasks.recommendation.records import SampleSummary, format_exclusions
from ctrflow.tasks.recommendation.schema import (
    ITEM,
    ITEM_TABLE_DIRECTORY,
    ITEMS,
    NO_ITEM,
    USER,
    USERS,
    VECTOR,
    WORDS,
)
from ctrflow.tasks.recommendation.synthetic import write_synthetic_events
from ctrflow.text.word_vectors import read_vectors

MIN_UNIX_SECONDS = 1e8
"""A time in 1973. Smaller numbers may be spreadsheet serial dates, or dates such as 20240314."""


def write_sample(
    source: EventSource, config: EventSampleConfig, output_directory: Path
) -> SampleSummary:
    """Write the events in source order, with `time` in seconds. A search has the item NO_ITEM."""
    columns, excluded_counts, item_table = source.columns, Counter[str](), None
    location, scratch_directory = get_events_location(source, columns), output_directory.parent
    with create_atomic_directory(output_directory) as directory:
        with open_source(source, location, scratch_directory, write_synthetic_events) as files:
            selection = select_event_columns(columns, source.encoding)
            columns = resolve_dialect(columns, files.tables, selection)
            source = source.model_copy(update={"columns": columns})
            events, source_row_count, cell_counts = _read_filtered_events(
                files.tables, source, config, excluded_counts
            )
            for path in files.side_tables:
                item_table, excluded_count = read_item_file(path, columns, source.encoding)
                excluded_counts["item table rows with no id"] = excluded_count
        if columns.time:
            columns = resolve_time_settings(columns, events[TIME])

        users = encode_categories(events[USER])
        is_selected = _select_users(users.indices.to_numpy(), config, excluded_counts)
        if not is_selected.any():
            raise InputError(
                f"{source.name}: every user has fewer events than "
                f"sample.min_user_events={config.min_user_events}"
            )
        if not is_selected.all():
            events = events.filter(is_selected)
            codes = users.indices.filter(is_selected).dictionary_encode()
            users = pa.DictionaryArray.from_arrays(
                codes.indices, users.dictionary.take(codes.dictionary)
            )

        rows = events[ROW].to_numpy()
        if columns.time:
            time_settings = columns.time_format, columns.time_unit
            seconds = read_seconds(events[TIME], rows, columns.time, *time_settings)
        else:
            seconds = rows.astype(np.float64)
        items = _encode_items(events[ITEM], item_table, columns)
        arrays = dict(zip(events.column_names, events.columns, strict=True))
        arrays |= {USER: users.indices, ITEM: items.indices.fill_null(NO_ITEM), TIME: seconds}
        write_part(directory, 0, pa.table(arrays))
        write_part(directory / USERS, 0, pa.table({USER: users.dictionary}))
        write_part(directory / ITEMS, 0, pa.table({ITEM: items.dictionary}))
        if item_table is not None:
            write_part(directory / ITEM_TABLE_DIRECTORY, 0, item_table)
        if source.word_vectors:
            with Location(source.word_vectors).open_files(scratch_directory) as files:
                words, vectors = read_vectors(files.tables[0], MAX_VOCABULARY_SIZE)
            write_part(directory / WORDS, 0, pa.table({WORDS: words, VECTOR: list(vectors)}))

        summary = SampleSummary(
            columns=columns,
            config=config,
            has_timestamps=bool(columns.time and seconds.max() >= MIN_UNIX_SECONDS),
            source_row_count=source_row_count,
            event_count=len(events),
            user_count=len(users.dictionary),
            item_count=len(items.dictionary),
            excluded_counts=+excluded_counts,
            cell_counts=cell_counts,
        )
        write_manifest(directory, summary, note=_describe_sample(summary, not source.path))
    return summary


def _describe_sample(summary: SampleSummary, is_generated: bool) -> str:
    noun = "generated events" if is_generated else "events"
    parts = [
        f"{summary.event_count:,} {noun} of {summary.user_count:,} users "
        f"and {summary.item_count:,} items"
    ]
    if summary.excluded_counts:
        parts.append(f"excluded: {summary.describe_exclusions()}")
    if summary.columns.time and not summary.has_timestamps:
        parts.append(f"{summary.columns.time} is not Unix time, and only orders the events")
    if summary.cell_counts:
        parts.append(summary.describe_cell_counts())
    return "; ".join(parts)


def _read_filtered_events(
    paths: list[Path], source: EventSource, config: EventSampleConfig, excluded_counts: Counter[str]
) -> tuple[pa.Table, int, CellCounts]:
    """Return the events, the number of rows read and the cell counts. Update `excluded_counts`."""
    filters = {
        "with no user": lambda events: events[USER].is_valid(),
        "with no item": has_item_or_query,
        "by rating or event type": lambda events: matches_filters(events, config),
    }
    tables, cell_counts, row_count = [], [], 0
    for batch in read_raw_batches(paths, select_event_columns(source.columns, source.encoding)):
        excluded_counts["empty"] += batch.skipped_row_count
        table = read_events(batch, source.columns)
        for name in (USER, ITEM):
            index = table.schema.get_field_index(name)
            table = table.set_column(index, name, mask_placeholders(table[name]))
        table = table.append_column(ROW, [np.arange(len(table)) + row_count])
        row_count += len(table)
        for reason, compute_mask in filters.items():
            mask = compute_mask(table)
            if not pc.all(mask, min_count=0).as_py():
                filtered_table = table.filter(mask)
                excluded_counts[reason] += len(table) - len(filtered_table)
                table = filtered_table
        tables.append(table)
        cell_counts.append(batch.cell_counts)
        report_progress(f"read {row_count:,} rows")
    if not sum(map(len, tables)):
        exclusions = f"; excluded: {format_exclusions(+excluded_counts)}" if row_count else ""
        raise InputError(f"{source.name}: there are no events{exclusions}")
    return pa.concat_tables(tables), row_count, sum_cell_counts(cell_counts)


def _encode_items(
    ids: pa.ChunkedArray, item_table: pa.Table | None, columns: EventColumns
) -> pa.DictionaryArray:
    if item_table is None:
        return encode_categories(ids)
    items = encode_items(ids, item_table[ITEM].combine_chunks())
    if pc.min(items.indices).as_py() not in range(len(item_table)):
        examples = format_item_ids(items.dictionary.take([0, len(items.dictionary) - 1]), columns)
        table_id, event_id = (text[:40] for text in examples.to_pylist())
        raise InputError(
            f"{columns.items}: no id in column {', '.join(columns.item_key_columns)}, such as "
            f"{table_id!r}, equals an item of the events, such as {event_id!r}; "
            "check columns.item_key"
        )
    return items


def _select_users(
    users: NDArray[np.int32], config: EventSampleConfig, excluded_counts: Counter[str]
) -> NDArray[np.bool_]:
    """Return a mask of events. Users are sampled with all their events, up to `config.rows`."""
    event_counts = np.bincount(users)
    is_selected = event_counts >= config.min_user_events
    excluded_counts["by sample.min_user_events"] = int(event_counts[~is_selected].sum())
    if config.rows:
        order = np.random.default_rng(config.seed).permutation(np.flatnonzero(is_selected))
        preceding_counts = event_counts[order].cumsum() - event_counts[order]
        surplus_users = order[preceding_counts >= config.rows]
        is_selected[surplus_users] = False
        excluded_counts["by sample.rows"] = int(event_counts[surplus_users].sum())
    mask: NDArray[np.bool_] = is_selected[users]
    return mask
