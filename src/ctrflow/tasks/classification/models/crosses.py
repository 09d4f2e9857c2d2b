"""Look up the click rate and the count of combinations of categorical fields."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CROSS_WIDTH = 3
"""The number of fields in a cross. A pair repeats its last field."""
KEY_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Saved models depend on it."""


def compute_cross_keys(codes: NDArray[np.int32], fields: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Hash each row's codes with each cross's index: (rows, crosses).

    `codes` is (rows, categorical fields), and `fields` is (crosses, CROSS_WIDTH).
    """
    keys = np.arange(len(fields), dtype=np.uint64)
    for column_indices in fields.T:
        keys = keys * KEY_MULTIPLIER + codes[:, column_indices].astype(np.uint64)
    return keys


class CrossTable(NamedTuple):
    fields: NDArray[np.int64]
    keys: NDArray[np.uint64]
    """Sorted."""
    values: NDArray[np.float32]
    """The (click rate, count) of each key, followed by those of an unknown key."""

    def look_up(self, codes: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return (rows, 2 * crosses): the click rate and the count of each cross in turn."""
        keys = compute_cross_keys(codes, self.fields)
        indices = np.searchsorted(self.keys, keys)
        if len(self.keys):
            indices[self.keys.take(indices, mode="clip") != keys] = len(self.keys)
        return self.values.take(indices, axis=0).reshape(len(codes), 2 * len(self.fields))
