"""Read and validate the simple or composite key that joins two tables."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.schema import KEY_SEPARATOR
from ctrflow.errors import InputError


def read_keys(batch: RawBatch, names: Sequence[str]) -> pa.Array:
    """Return each row's key as text, or null if any of the columns in `names` is missing."""
    parts = batch.read_categories(names)
    return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, KEY_SEPARATOR)


def reject_duplicate_keys(keys: pa.ChunkedArray, error_prefix: str) -> None:
    """Raise InputError if a key occurs more than once. `error_prefix` names the file and column."""
    counts = keys.value_counts()
    if len(counts) < len(keys):
        duplicate = counts.filter(pc.greater(counts.field("counts"), 1))[0].as_py()
        key = duplicate["values"].replace(KEY_SEPARATOR, " + ")[:40]
        raise InputError(
            f"{error_prefix}: the key {key!r} is not unique: it occurs in "
            f"{duplicate['counts']:,} rows"
        )
