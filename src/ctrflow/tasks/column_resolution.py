"""Infer the dialect and timestamp settings that a recipe's `columns` section leaves unset."""

from ctrflow.config.base import BaseConfig
from ctrflow.config.recipe import INFERRED_COLUMN_KEYS
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.dialect_inference import resolve_dialect
from ctrflow.data.io.locations import Location
from ctrflow.data.io.reader import read_raw_batches
lazy from ctrflow.data.io.timestamp_parser import resolve_streamed_time_settings  # Loads pandas.


def resolve_columns(
    columns: BaseConfig, main_table: tuple[Location, ColumnSelection] | None
) -> BaseConfig:
    """Infer INFERRED_COLUMN_KEYS, so that a recipe and its saved copy have the same cache keys.

    `main_table` is None for generated data. Archives and URLs are resolved by the data steps,
    which avoids unpacking or downloading them twice.
    """
    if main_table is None:  # The generator determines the dialect.
        keys = (key for key in INFERRED_COLUMN_KEYS if hasattr(columns, key))
        return columns.model_copy(update=dict.fromkeys(keys))
    location, selection = main_table
    if not location.is_direct:
        return columns
    paths = location.find_local_files().tables
    resolved = resolve_dialect(selection.dialect, paths, selection)
    if time_column := getattr(resolved, "time", None):
        batches = read_raw_batches(paths, selection._replace(dialect=resolved))
        timestamps = (batch.read_categories([time_column])[0] for batch in batches)
        return resolve_streamed_time_settings(resolved, timestamps)
    return resolved
