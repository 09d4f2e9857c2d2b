"""NumPy type aliases, packed integer pairs, and operations on consecutive groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FloatArray = NDArray[np.float64]
PADDING = -1
"""Follows the codes of a padded list."""


def pack_integers(first: Array, second: Array) -> NDArray[np.int64]:
    """Pack 32-bit pairs into keys that sort as the pairs do, and are negative if an input is."""
    pairs: NDArray[np.int64] = first.astype(np.int64) << 32 | second
    return pairs


def unpack_integers(pairs: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return pairs >> 32, pairs & 0xFFFFFFFF


def enumerate_within_groups(group_indices: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return each element's position in its group. `group_indices` is sorted."""
    sizes = np.bincount(group_indices)
    positions: NDArray[np.int64] = (
        np.arange(len(group_indices)) - (sizes.cumsum() - sizes)[group_indices]
    )
    return positions


def pad_groups(
    group_indices: NDArray[np.int64],
    values: NDArray[np.int32],
    group_count: int,
    width: int,
    padding: int = 0,
) -> NDArray[np.int32]:
    """Return a row of `values` per group, truncated or padded. `group_indices` is sorted."""
    positions, matrix = (
        enumerate_within_groups(group_indices),
        np.full((group_count, width), padding, np.int32),
    )
    mask = positions < width
    matrix[group_indices[mask], positions[mask]] = values[mask]
    return matrix


def count_bins(bins: NDArray[np.int8], bin_count: int) -> list[int]:
    """As `np.bincount`, and several times as fast for a few bins."""
    return [int(np.count_nonzero(bins == index)) for index in range(bin_count)]
