"""Encode the values of an id or group column as integers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.categories import encode_categories
from ctrflow.data.io.missing_values import mask_missing_ids


def encode_groups(names: pa.ChunkedArray) -> NDArray[np.int64]:
    """Return each row's group index, from 0. Each row with a missing name is a separate group.

    Placeholders are missing, except among two-letter codes, where NA is Namibia.
    """
    if pa.types.is_integer(names.type):
        encoded = names.dictionary_encode().combine_chunks()
    else:
        encoded = encode_categories(names)
        ids = mask_missing_ids(encoded.dictionary)
        if ids.null_count and pc.match_substring_regex(ids, "^[A-Za-z]{2}$").false_count:
            encoded = ids.take(encoded.indices).dictionary_encode()
    codes: NDArray[np.int64] = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    codes[codes < 0] = len(encoded.dictionary) + np.arange(encoded.indices.null_count)
    return codes
