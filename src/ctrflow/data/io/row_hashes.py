"""Combine the columns of a row into one 64-bit hash."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

type Hashes = NDArray[np.uint64]

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def mix_hashes(hashes: Hashes, values: NDArray[np.integer]) -> Hashes:
    mixed = values.astype(np.uint64)
    mixed ^= hashes
    mixed *= HASH_MULTIPLIER
    mixed += HASH_MULTIPLIER
    mixed ^= mixed >> np.uint64(29)
    return mixed


def hash_texts(texts: pa.Array | pa.ChunkedArray) -> Hashes:
    """Hash each string, and a null as the empty string. Saved models depend on the results."""
    values = texts.cast(pa.large_binary()).fill_null(b"").to_pylist()
    digests = b"".join([blake2b(value, digest_size=8).digest() for value in values])
    return np.frombuffer(digests, "<u8")
