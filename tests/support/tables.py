"""Write small tables, and read them as the sample step does."""

import pandas as pd
import pyarrow as pa

from ctrflow.config.data import Columns, DataConfig
from ctrflow.data.feature_reader import FeatureReader, LabelledRowReader
from ctrflow.data.labelled_source import get_training_location

SITE_LOG = pd.DataFrame(
    {
        "day": pd.to_datetime("2026-01-01") + pd.to_timedelta(range(40), "D"),
        "site": [f"s{number % 3}" for number in range(40)],
        "price": [number / 7 for number in range(40)],
        "label": [number % 2 for number in range(40)],
    }
)


def read_labelled_rows(path, columns, encoding="utf-8"):
    """Return the labels and features at `path` as an Arrow table with the stored column names."""
    with get_training_location(DataConfig(path=str(path)), columns).open_files() as files:
        feature_reader = FeatureReader.from_side_table_files(columns, files.side_tables, encoding)
        return pa.Table.from_batches(LabelledRowReader(feature_reader, files.tables, encoding))


def read_table(path, **column_settings):
    """Return the labels and features at `path` as a dict of lists, by column name."""
    table = read_labelled_rows(path, Columns(**column_settings))
    return {name.removeprefix("x:"): values for name, values in table.to_pydict().items()}


def write_files(directory, text_by_name):
    for name, text in text_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
