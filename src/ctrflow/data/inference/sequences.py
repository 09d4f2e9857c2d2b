"""Recognize behaviour sequences, and the column whose values each one lists."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.categories import NormalizationRule
from ctrflow.data.inference.column_names import ID_WORDS, split_column_name
from ctrflow.data.inference.column_roles import ColumnRole
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.errors import InputError

HISTORY_WORDS = {
    *("history", "hist", "sequence", "seq", "recent", "last", "past", "previous", "prev"),
    *("clicked", "viewed", "watched", "bought", "purchased", "behavior", "behaviour"),
}
DEFAULT_SEPARATOR = "|"
OTHER_SEPARATORS = ("^", ";", ",", " ")
MAX_INSPECTED_ROWS = 20_000
MIN_OVERLAP = 0.1
"""Of the distinct values of both columns, if the history's name contains the other's."""
MIN_UNNAMED_OVERLAP = 0.3
MIN_MEAN_LENGTH = 1.5


class Sequences(NamedTuple):
    sources: dict[str, str]
    """The value of `columns.sequences`."""
    separator: str = DEFAULT_SEPARATOR


def find_sequences(batch: RawBatch, roles: Mapping[str, ColumnRole]) -> Sequences:
    """A sequence has a name such as item_history, and lists the values of another column.

    A recipe has one separator, so another is tried only if no column's text uses the default.
    """
    names = [
        name
        for name, column in roles.items()
        if HISTORY_WORDS & set(split_column_name(name))
        and column.role != "time"
        and not column.is_leak
    ]
    if not names:
        return Sequences({})
    batch = batch.filter_rows(pa.array([i < MAX_INSPECTED_ROWS for i in range(len(batch))]))
    source_values = {
        name: _list_keys(batch.read_categories([name])[0])
        for name, column in roles.items()
        if name not in names
        and not pa.types.is_floating(batch.columns[name].type)
        and (column.role == "categorical" or (column.role == "numeric" and _is_named(name, names)))
    }
    has_text_lists = any(
        column.role == "multi_valued" and not pa.types.is_nested(batch.columns[name].type)
        for name, column in roles.items()
    )
    for separator in (DEFAULT_SEPARATOR, *(() if has_text_lists else OTHER_SEPARATORS)):
        if sources := dict(_match_sources(batch, names, source_values, separator)):
            return Sequences(sources, separator)
    return Sequences({})


def _match_sources(
    batch: RawBatch, names: list[str], source_values: Mapping[str, pa.Array], separator: str
) -> Iterator[tuple[str, str]]:
    for name in names:
        try:
            lists = batch.read_lists(name, separator)
        except InputError:
            continue
        lengths = lists.value_lengths().to_numpy()
        if lengths.sum() <= MIN_MEAN_LENGTH * (lengths > 0).sum():
            continue
        values, matches = _list_keys(lists.flatten()), []
        for source, keys in source_values.items():
            shared_count = pc.is_in(keys, values).true_count
            overlap = shared_count / (len(keys) + len(values) - shared_count)
            is_named = _is_named(source, [name])
            if overlap >= (MIN_OVERLAP if is_named else MIN_UNNAMED_OVERLAP):
                matches.append((is_named, overlap, source))
        if matches:
            yield name, max(matches)[2]


def _is_named(source: str, names: list[str]) -> bool:
    """Whether one of `names` contains the words of `source`, as clicked_items does item_id."""

    def get_stems(name: str) -> set[str]:
        return {word.removesuffix("s") for word in split_column_name(name)} - ID_WORDS

    return any(set() < get_stems(source) <= get_stems(name) for name in names)


def _list_keys(texts: pa.Array) -> pa.Array:
    return NormalizationRule().normalize_texts(texts.unique()).drop_null().unique()
