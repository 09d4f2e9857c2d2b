"""Read validation and test rows from their own files, instead of splitting them off."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ctrflow.config.data import FIXED_SPLIT_KEYS, BaseSource, Columns, DataConfig
from ctrflow.data.feature_reader import FeatureReader
from ctrflow.data.fingerprint import fingerprint_files, open_files
from ctrflow.data.io.locations import Location
from ctrflow.data.labelled_source import FileRows, RowCounts, SourceRows, append_parts
from ctrflow.errors import InputError


def fingerprint_fixed_splits(
    paths: Mapping[str, str], encoding: str, columns: Columns, training_hashes: Sequence[str]
) -> dict[str, BaseSource]:
    """Fingerprint the files of each split in `paths`. No file may be in two splits."""
    selection = FeatureReader(columns).select_columns(labelled=True, encoding=encoding)
    sources, key_by_hash = {}, dict.fromkeys(training_hashes, "path")
    for split, path in paths.items():
        data, key = DataConfig(path=path, encoding=encoding), FIXED_SPLIT_KEYS[split]
        sources[split], file_hashes = fingerprint_files(data, Location(path), selection)
        if shared_hashes := key_by_hash.keys() & set(file_hashes):
            raise InputError(
                f"data.{key}={path} has a file whose content is also in "
                f"data.{key_by_hash[min(shared_hashes)]}; each split needs its own files"
            )
        key_by_hash |= dict.fromkeys(file_hashes, key)
    return sources


def append_fixed_split(source: BaseSource, training_rows: SourceRows, directory: Path) -> RowCounts:
    """Append all rows of `source` to `directory`, with the dialect and joins of `training_rows`."""
    reader = FeatureReader(training_rows.columns, training_rows.side_tables)
    with open_files(source, Location(source.name), directory.parent) as files:
        rows = FileRows(reader, files.tables, source.encoding)
        append_parts(rows.read_parts(None), rows.columns, directory)
    return rows.row_counts
