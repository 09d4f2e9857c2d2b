"""Split the cells of a multi-valued column into their values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.io.number_parser import may_contain

LITERAL_ITEM = r"""(?:'([^']*)'|"([^"]*)"|(-?\d+))[,\s]*"""
LIST_LITERAL = rf"^\[\s*({LITERAL_ITEM})*\]$"
"""A list as JSON, Python or NumPy writes it into a text file: ["a", "b"] or [1 2]."""


def get_row_indices(lists: pa.Array) -> NDArray[np.int64]:
    """Return the row index of each value of `lists.flatten()`."""
    return np.arange(len(lists)).repeat(lists.value_lengths().fill_null(0).to_numpy())


def expand_list_literals(texts: pa.Array, separator: str) -> pa.Array:
    """Rewrite each LIST_LITERAL as its items with `separator` between them."""
    if not may_contain(texts, "["):
        return texts
    replacement = r"\1\2\3" + separator.replace("\\", r"\\")
    items = pc.replace_substring_regex(
        pc.utf8_slice_codeunits(texts, 1, -1), LITERAL_ITEM, replacement
    )
    return pc.if_else(pc.match_substring_regex(texts, LIST_LITERAL), items, texts)


def keep_last_values(values: pa.Array, lengths: NDArray[np.int64], max_count: int) -> pa.Array:
    """Group `values` into lists of `lengths`, and keep the last `max_count` values of each."""
    if lengths.max(initial=0) > max_count:
        distances_to_end = lengths.cumsum().repeat(lengths) - np.arange(len(values))
        values, lengths = values.filter(distances_to_end <= max_count), lengths.clip(max=max_count)
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), values)
