"""Find repeated records: rows that are copies of one event, and so belong in one split."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ctrflow.concurrency import map_in_threads
from ctrflow.config.data import Columns
from ctrflow.data.categories import NormalizationRule
from ctrflow.data.groups import encode_groups
from ctrflow.data.io.partitions import (
    list_parts,
    read_column,
    read_column_names,
    read_part,
)
from ctrflow.data.io.row_hashes import Hashes, mix_hashes
from ctrflow.data.schema import GROUP, KEY_SEPARATOR, LABEL, TIME, get_feature_column, get_id_column
from ctrflow.data.short_strings import encode_strings, get_entry_indices
from ctrflow.resource_limits import count_threads

type Indices = NDArray[np.int64]

MIN_REPEATED_FRACTION = 0.01
"""Without an id, the search ends once fewer rows than this can be repeats."""
MAX_EXPECTED_MATCHES = 0.01
"""Content identifies a row if this many other rows are expected to share it by chance."""
MIN_EXCESS_FACTOR = 20
MIN_LABEL_AGREEMENT = 0.9
MAX_MEAN_COPIES = 10
FEATURE_HASH = "feature_hash"
"""The column that replaces the features in a shard's keys."""
COMPLETE_ROWS_DIRECTORY = "complete"
"""In a sample of keys: the same rows with their features, if `has_frequent_repeats`."""


def find_repeats(
    sample_directory: Path, columns: Columns, labels: NDArray[np.int8]
) -> tuple[Indices, Indices]:
    """Return the index of each row that repeats an earlier record, and of the record's first row.

    Rows are one record if they have the same content (features, time and group), and either the
    same value in an id column or content too specific to recur by chance.
    """
    if (sample_directory / COMPLETE_ROWS_DIRECTORY).exists():
        sample_directory /= COMPLETE_ROWS_DIRECTORY
    content_names = _list_content_columns(sample_directory, columns)
    ids = [
        encode_groups(read_column(sample_directory, get_id_column(name))) for name in columns.ids
    ]
    ids = [codes for codes in ids if codes.max() + 1 < len(codes)]  # Those with repeated values.
    min_count = 1 if ids else max(MIN_REPEATED_FRACTION * len(labels), 1)
    row_indices, hashes = _find_equal_content(
        sample_directory, content_names, len(labels), min_count
    )
    if not len(row_indices):
        return row_indices, row_indices
    links = [_link_to_first(row_indices, mix_hashes(hashes, codes[row_indices])) for codes in ids]
    if len(row_indices) >= MIN_REPEATED_FRACTION * len(labels):
        is_copy = _select_copies(sample_directory, content_names, labels, row_indices, hashes)
        links.append(_link_to_first(row_indices[is_copy], hashes[is_copy]))
    return _merge_links(np.concatenate([np.empty((2, 0), np.int64), *links], axis=1))


def has_frequent_repeats(sample_directory: Path, columns: Columns, row_count: int) -> bool:
    """Whether so many rows have equal content that `find_repeats` must read their features."""
    min_count = MIN_REPEATED_FRACTION * row_count
    names = _list_content_columns(sample_directory, columns)
    row_indices, _ = _find_equal_content(sample_directory, names, row_count, min_count)
    return len(row_indices) >= min_count


def replace_features_with_hash(part: pa.Table, columns: Columns) -> pa.Table:
    """The hashes of two rows are equal if `find_repeats` takes their features as equal."""
    names = list(map(get_feature_column, columns.features))
    return part.drop_columns(names).append_column(FEATURE_HASH, pa.array(_hash_rows(part, names)))


def _hash_rows(part: pa.Table, names: Sequence[str]) -> Hashes:
    hashes = np.zeros(len(part), np.uint64)
    for name in names:
        hashes = mix_hashes(hashes, _hash_values(part[name]))
    return hashes


def _hash_values(column: pa.ChunkedArray) -> NDArray[np.integer]:
    if pa.types.is_floating(column.type):
        return np.asarray(column).view(np.uint32)
    if pa.types.is_list(column.type):
        column = pc.binary_join(column, KEY_SEPARATOR)
    encoded = encode_strings(column)
    keys = NormalizationRule().normalize_texts(encoded.dictionary)
    texts = keys.cast(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False)
    hashes = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
    indices = get_entry_indices(encoded)
    return np.asarray(np.append(hashes * np.asarray(keys.is_valid()), np.uint64(0)).take(indices))


def _list_content_columns(sample_directory: Path, columns: Columns) -> list[str]:
    stored_names = read_column_names(list_parts(sample_directory)[0])
    names = (FEATURE_HASH, *map(get_feature_column, columns.features), TIME, GROUP)
    return [name for name in names if name in stored_names]


def _find_equal_content(
    sample_directory: Path, names: Sequence[str], row_count: int, min_count: float
) -> tuple[Indices, Hashes]:
    """Return the rows whose content recurs, with its hash; none if fewer than `min_count` do.

    Rows that are unique so far are dropped after each column, so most columns are never read.
    """
    # Numbers are cheap to hash, so those before the first other column are hashed together.
    paths = list_parts(sample_directory)
    numeric_names = list(
        takewhile(lambda name: pa.types.is_floating(read_part(paths[0], [name])[0].type), names)
    )

    def hash_numbers(path: Path) -> Hashes:
        return _hash_rows(read_part(path, [LABEL, *numeric_names]), numeric_names)

    hashes = np.concatenate(list(map_in_threads(hash_numbers, paths, count_threads())))
    row_indices = np.arange(row_count)
    for name in [*names[len(numeric_names) :], None]:
        if name is None or hashes.any():
            sorted_hashes = np.sort(hashes)
            repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
            if 2 * len(repeated_hashes) < min_count:
                return row_indices[:0], hashes[:0]
            mask = np.asarray(pc.is_in(hashes, pa.array(repeated_hashes)))
            row_indices, hashes = row_indices[mask], hashes[mask]
        if name is not None:
            column = read_column(sample_directory, name)
            hashes = mix_hashes(hashes, _encode_values(column, row_indices))
    return row_indices, hashes


def _select_copies(
    sample_directory: Path,
    names: Sequence[str],
    labels: NDArray[np.int8],
    row_indices: Indices,
    hashes: Hashes,
) -> NDArray[np.bool_]:
    """Return a mask of the `row_indices` that are copies, not separate events with equal content.

    Copies are far more frequent than independent columns would explain, and agree on the label.
    One decision applies to the entire data set, because a decision per record would leak labels.
    """
    expected_matches = np.full(len(labels), float(len(labels)))
    for frequencies in _compute_frequencies(sample_directory, names, len(labels)):
        expected_matches *= frequencies
    is_specific = expected_matches < MAX_EXPECTED_MATCHES
    mask = is_specific[row_indices]
    _, record_indices, copy_counts = np.unique(
        hashes[mask], return_inverse=True, return_counts=True
    )
    minority_label = int(labels.mean() < 0.5)
    minority_counts = np.bincount(
        record_indices, labels[row_indices[mask]] == minority_label, len(copy_counts)
    )
    agreeing_count = np.count_nonzero(minority_counts == copy_counts)
    are_copies = (
        MIN_EXCESS_FACTOR * expected_matches[is_specific].sum() < len(record_indices)
        and len(record_indices) <= MAX_MEAN_COPIES * len(copy_counts)
        and agreeing_count > MIN_LABEL_AGREEMENT * np.count_nonzero(minority_counts)
    )
    # In a data set with copies, every match that is unlikely by chance is a copy.
    return expected_matches[row_indices] < 1 if are_copies else np.zeros(len(row_indices), bool)


def _compute_frequencies(
    sample_directory: Path, names: Sequence[str], row_count: int
) -> Iterator[NDArray[np.float64]]:
    """Yield for each column the relative frequency of each row's value."""
    for name in names:
        values = _encode_values(read_column(sample_directory, name), np.arange(row_count))
        codes = pa.array(values).dictionary_encode().indices.to_numpy()
        yield np.bincount(codes)[codes] / row_count


def _encode_values(column: pa.ChunkedArray, row_indices: Indices) -> NDArray[np.integer]:
    """Return integers that are equal where the values of `column` at `row_indices` are."""
    if pa.types.is_floating(column.type):
        bits: NDArray[np.uint32] = column.to_numpy().view(np.uint32)
        return bits if len(row_indices) == len(bits) else bits[row_indices]
    if pa.types.is_list(column.type):
        column = pc.binary_join(column, KEY_SEPARATOR)
    elif pa.types.is_integer(column.type):
        return np.asarray(column)[row_indices]
    mask = np.zeros(len(column), bool)
    mask[row_indices] = True
    encoded = column.filter(mask).cast(pa.large_string()).dictionary_encode().combine_chunks()
    keys = NormalizationRule().normalize_texts(encoded.dictionary).dictionary_encode()
    return np.asarray(keys.indices.take(encoded.indices).fill_null(-1))


def _link_to_first(row_indices: Indices, hashes: Hashes) -> Indices:
    """Return two arrays: the rows whose hash occurs earlier, and the first row with that hash."""
    _, first_indices, record_indices = np.unique(hashes, return_index=True, return_inverse=True)
    links = np.stack([row_indices, row_indices[first_indices[record_indices]]])
    return links[:, links[0] != links[1]]


def _merge_links(links: Indices) -> tuple[Indices, Indices]:
    """Follow `links` transitively, so that each row points to the first of its component."""
    if not links.size:
        return links[0], links[1]
    from scipy import sparse  # Slow to import, and needed only for data with repeats.

    row_indices, edges = np.unique(links, return_inverse=True)
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(edges)), (len(row_indices),) * 2)
    repeat_indices, first_indices = _link_to_first(
        row_indices, sparse.csgraph.connected_components(graph)[1]
    )
    return repeat_indices, first_indices
