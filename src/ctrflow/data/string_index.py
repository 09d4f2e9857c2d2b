"""Look up the indices of strings in an Arrow array."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.short_strings import WordIndex, get_entry_indices, pack_words

ABSENT, NULL = -1, -2
MAX_BINARY_SEARCH_FRACTION = 1 / 32
"""`pc.index_in` hashes all values on each call. Below this ratio of queries to values, a binary
search is faster."""
MAX_DICT_SIZE = 10_000
"""Up to this many values, a single text is looked up in a dict, which is faster than a kernel."""


class StringIndex:
    def __init__(self, values: pa.Array) -> None:
        self.values = values

    def find_indices(self, texts: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
        """Return each text's index in `values`, ABSENT if it is not there, or NULL for a null."""
        if pa.types.is_dictionary(texts.type):
            encoded = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
            entries = np.append(self.find_indices(encoded.dictionary), np.int32(NULL))
            return entries.take(get_entry_indices(encoded), mode="wrap")
        if len(texts) == 1 and len(self.values) <= MAX_DICT_SIZE:
            indices = np.array([self._index_by_value.get(texts[0].as_py(), ABSENT)], np.int32)
        elif len(texts) < MAX_BINARY_SEARCH_FRACTION * len(self.values) - 4:
            indices = self._search_sorted(texts)
        elif self._word_index and (words := pack_words(texts)) is not None:
            indices = self._word_index.find_indices(words)
        else:
            indices = _to_int32(pc.index_in(texts, self.values), ABSENT)
        if texts.null_count:
            indices[texts.is_null().to_numpy(zero_copy_only=False)] = NULL
        return indices

    def _search_sorted(self, texts: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
        sorted_values, sort_order = self._sorted_values_and_order
        ranks = _to_int32(pc.search_sorted(sorted_values, texts), 0).clip(max=len(sort_order) - 1)
        is_equal = pc.equal(sorted_values.take(ranks), texts).to_numpy(zero_copy_only=False)
        return np.where(is_equal, sort_order[ranks].astype(np.int32), ABSENT)

    @cached_property
    def _word_index(self) -> WordIndex | None:
        words = pack_words(self.values)
        return WordIndex(words) if words is not None and len(words) else None

    @cached_property
    def _index_by_value(self) -> dict[str, int]:
        """Maps a repeated value to its first index, as `pc.index_in` does."""
        return {value: index for index, value in reversed([*enumerate(self.values.to_pylist())])}

    @cached_property
    def _sorted_values_and_order(self) -> tuple[pa.Array, NDArray[np.uint64]]:
        sort_order = pc.sort_indices(self.values)
        return self.values.take(sort_order), sort_order.to_numpy()


def _to_int32(integers: pa.Array | pa.ChunkedArray, null_value: int) -> NDArray[np.int32]:
    filled = integers.fill_null(null_value) if integers.null_count else integers
    values: NDArray[np.int32] = filled.to_numpy().astype(np.int32)
    return values
