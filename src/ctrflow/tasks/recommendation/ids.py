"""Validate, encode and format user and item ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.categories import CategoryIndex, NormalizationRule, encode_categories
from ctrflow.data.schema import KEY_SEPARATOR
from ctrflow.data.string_index import ABSENT, NULL
from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.config import EventColumns
from ctrflow.tasks.shift import EXAMPLE_COUNT, UnknownCounts

PLACEHOLDER_RULE = NormalizationRule(case_sensitive=True, missing_ids=True)


def mask_placeholders(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Replace each id that is a placeholder, such as NA or NULL, with null.

    One placeholder part makes a composite id null, except NA, which may be a region code there.
    """
    ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
    encoded = ids.dictionary_encode()
    lists = pc.split_pattern(encoded.dictionary, KEY_SEPARATOR)
    parts, id_indices = lists.flatten(), lists.value_parent_indices().to_numpy()
    is_placeholder = np.asarray(PLACEHOLDER_RULE.normalize_texts(parts).is_null())
    if not is_placeholder.any():
        return ids
    is_missing = np.bincount(id_indices, ~is_placeholder) == 0
    is_missing[id_indices[is_placeholder & np.asarray(pc.not_equal(parts, "NA"))]] = True
    return pc.if_else(is_missing, None, encoded.dictionary).take(encoded.indices)


def encode_items(ids: pa.ChunkedArray, table_ids: pa.Array) -> pa.DictionaryArray:
    """Dictionary-encode `ids`. The dictionary starts with `table_ids`, those of the item table."""
    encoded = ids.dictionary_encode().combine_chunks()
    codes = CategoryIndex(table_ids).find_indices(encoded.dictionary)
    new_ids = encode_categories(encoded.dictionary.filter(codes == ABSENT))
    codes[codes == ABSENT] = len(table_ids) + new_ids.indices.to_numpy()
    dictionary = pa.concat_arrays([table_ids, new_ids.dictionary])
    return pa.DictionaryArray.from_arrays(pa.array(codes).take(encoded.indices), dictionary)


def format_item_ids(ids: pa.Array, columns: EventColumns) -> pa.Array:
    """Return the ids for output, with `columns.separator` between a composite id's parts."""
    if len(columns.item_columns) == 1:
        return ids
    return pc.replace_substring(ids, KEY_SEPARATOR, columns.separator)


def parse_item_id(item: object, columns: EventColumns) -> dict[str, object]:
    """Map the item columns to the parts of an id. A composite id is a tuple or formatted text."""
    names = columns.item_columns
    if len(names) == 1 or item is None:
        return dict.fromkeys(names, item)
    parts = item if isinstance(item, list | tuple) else str(item).split(columns.separator)
    if len(parts) != len(names):
        raise InputError(
            f"the item id {item!r} has {len(parts)} parts, expected {len(names)}; "
            f"pass a tuple of {', '.join(names)}"
        )
    return dict(zip(names, parts, strict=True))


def count_unknown_ids(name: str, ids: pa.Array, indices: NDArray[np.int32]) -> UnknownCounts:
    """Count the `ids` of the field `name` whose `indices` in an index are NULL or ABSENT."""
    unknown = ids.take(np.flatnonzero(indices < 0)).unique()[:EXAMPLE_COUNT].fill_null("")
    return UnknownCounts(
        row_count=len(ids),
        missing={name: int(np.count_nonzero(indices == NULL))},
        unseen={name: int(np.count_nonzero(indices == ABSENT))},
        examples={name: [repr(text[:40]) for text in unknown.to_pylist()]} if len(unknown) else {},
    )
