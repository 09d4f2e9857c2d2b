"""Count the missing and unseen values in encoded columns."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.data.io.list_parser import get_row_indices
from ctrflow.data.schema import get_feature_column
from ctrflow.tasks.classification.encoding import MISSING, OTHER, ColumnsByName, Fields
from ctrflow.tasks.shift import UnknownCounts


def count_unknown_values(fields: Fields, encoded: ColumnsByName, row_count: int) -> UnknownCounts:
    counts = UnknownCounts(row_count)
    for name in fields.names:
        missing, unseen = find_unknown_rows(encoded[get_feature_column(name)])
        counts.missing[name], counts.unseen[name] = _sum_rows(missing), _sum_rows(unseen)
    return counts


def find_unknown_rows(column: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the missing and the unseen fraction of each row of an encoded `column`."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ListArray):
        rows, codes = get_row_indices(column), column.flatten().to_numpy()
        lengths = column.value_lengths().to_numpy()
        missing, unseen = (np.bincount(rows, codes == code) / lengths for code in (MISSING, OTHER))
        return missing, unseen
    values = np.asarray(column)
    if values.dtype.kind == "f":
        return np.isnan(values), np.zeros(len(values), bool)
    return values == MISSING, values == OTHER


def _sum_rows(fractions: NDArray[Any]) -> float:
    return float(np.count_nonzero(fractions) if fractions.dtype == bool else fractions.sum())
