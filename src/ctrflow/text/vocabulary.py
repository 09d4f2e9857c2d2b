"""Map words to integer ids."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.arrays import pad_groups
from ctrflow.data.string_index import StringIndex


class Vocabulary:
    """Word ids start at 1. Id 0 is reserved for padding."""

    def __init__(self, words: pa.Array) -> None:
        self.words, self._index = words, StringIndex(words.cast(pa.large_string()))

    @classmethod
    def fit(cls, word_lists: pa.Array, max_size: int, min_count: int = 1) -> Self:
        """Select the `max_size` most frequent words. Ties are broken in alphabetical order."""
        counts = pa.Table.from_struct_array(word_lists.flatten().value_counts())
        counts = counts.filter((pc.field("counts") >= min_count) & (pc.field("values") != ""))
        counts = counts.sort_by([("counts", "descending"), ("values", "ascending")])
        return cls(counts["values"][:max_size].combine_chunks())

    def __len__(self) -> int:
        return len(self.words)

    def contains(self, words: pa.Array) -> NDArray[np.bool_]:
        return self._index.find_indices(words.cast(pa.large_string())) >= 0

    def find_word_ids(self, word_lists: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Return the list index and the id of each word, omitting out-of-vocabulary words."""
        ids = self._index.find_indices(word_lists.flatten().cast(pa.large_string())) + 1
        lengths = word_lists.value_lengths().fill_null(0).to_numpy()
        list_indices = np.arange(len(word_lists)).repeat(lengths)
        is_known = ids > 0
        return list_indices[is_known], ids[is_known]

    def encode(self, word_lists: pa.Array, width: int) -> NDArray[np.int32]:
        """Return a zero-padded row with the ids of each list's first `width` known words."""
        return pad_groups(*self.find_word_ids(word_lists), len(word_lists), width)
