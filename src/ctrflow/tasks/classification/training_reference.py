"""What a saved model knows of its training rows: each field's distribution, and row hashes.

Saved models depend on the bins and on the hash function.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ctrflow.arrays import count_bins
from ctrflow.config.base import BaseConfig
from ctrflow.data.io.partitions import read_part
from ctrflow.data.io.row_hashes import HASH_MULTIPLIER, Hashes, mix_hashes
from ctrflow.data.schema import get_feature_column
from ctrflow.tasks.classification.encoding import OTHER, RESERVED_CODE_COUNT, ColumnsByName, Fields

ROW_HASHES_FILE = "training_rows.parquet"
MAX_HASHED_ROWS = 200_000
"""Of more training rows, those with the lowest hashes are kept: about this many."""
CODE_BIN_COUNT = RESERVED_CODE_COUNT + 10
"""A missing value, all other values, and the ten most frequent ones."""
MAX_CHANCE_MATCH_RATE = 0.5
"""If more validation rows equal a training row, their content does not identify rows."""
MIN_OVERLAP_RATE, MIN_STANDARD_ERRORS = 0.01, 4

Histograms = dict[str, list[int]]
"""By field."""


class TrainingReference(BaseConfig):
    histograms: Histograms
    max_hash: int
    """ROW_HASHES_FILE has the hash of each training row whose hash is at most this."""
    chance_match_rate: float
    """The fraction of validation rows that equal a training row."""
    row_count: int
    """Of the training rows, with those of the models that it continues."""


class RowSummary(NamedTuple):
    """Statistics of encoded rows that can be merged across batches."""

    histograms: Histograms
    hashes: Hashes

    @classmethod
    def from_rows(cls, fields: Fields, encoded: ColumnsByName, row_count: int) -> Self:
        histograms, hashes = {}, np.zeros(row_count, np.uint64)
        knots_by_name = {field.name: field.knots for field in fields.numeric}
        for name in fields.names:
            values, bins, bin_count = _bin_field(encoded, name, knots_by_name.get(name))
            histograms[name] = count_bins(bins, bin_count)
            hashes *= HASH_MULTIPLIER
            hashes += values
        return cls(histograms, mix_hashes(hashes, np.zeros(row_count, np.uint64)))

    @classmethod
    def merge_summaries(cls, summaries: Sequence[Self]) -> Self:
        histograms = {
            name: np.sum([summary.histograms[name] for summary in summaries], 0).tolist()
            for name in summaries[0].histograms
        }
        return cls(histograms, np.concatenate([summary.hashes for summary in summaries]))

    def limit_hashes(self, max_hash: int) -> Self:
        return self._replace(hashes=self.hashes[self.hashes <= max_hash])


def compute_max_hash(train_row_count: int) -> int:
    return (2**64 - 1) * min(MAX_HASHED_ROWS, train_row_count) // train_row_count


def write_reference(
    train: RowSummary,
    validation: RowSummary,
    row_count: int,
    base_hashes: Hashes,
    directory: Path,
) -> TrainingReference:
    """The hashes of both summaries are limited to `compute_max_hash(row_count)`."""
    max_hash = compute_max_hash(row_count)
    hashes = np.sort(pc.unique(np.append(train.hashes, base_hashes[base_hashes <= max_hash])))
    pq.write_table(pa.table({"hash": hashes}), directory / ROW_HASHES_FILE, use_dictionary=False)
    match_count = pc.is_in(validation.hashes, pa.array(hashes)).true_count
    return TrainingReference(
        histograms=train.histograms,
        max_hash=max_hash,
        chance_match_rate=match_count / max(len(validation.hashes), 1),
        row_count=row_count,
    )


def read_row_hashes(directory: Path) -> Hashes:
    return np.asarray(read_part(directory / ROW_HASHES_FILE)["hash"])


def select_new_rows(
    hashes: Hashes, training_hashes: Hashes, reference: TrainingReference
) -> NDArray[np.bool_] | None:
    """Return a mask of the rows that the model was not trained on, or None if that is unknown.

    All rows are new unless they equal training rows significantly more often than validation rows
    do. Then only those are that can be checked, and equal no training row.
    """
    if (chance_rate := reference.chance_match_rate) > MAX_CHANCE_MATCH_RATE:
        return None
    is_checked, is_match = hashes <= reference.max_hash, np.isin(hashes, training_hashes)
    checked_count = max(int(np.count_nonzero(is_checked)), 1)
    # The chance rate is an estimate too, and varies more if groups of rows are equal.
    margin = MIN_STANDARD_ERRORS * math.sqrt(2 * chance_rate / checked_count)
    margin += MIN_OVERLAP_RATE + chance_rate / 4
    has_overlap = np.count_nonzero(is_match) / checked_count > chance_rate + margin
    return is_checked & ~is_match if has_overlap else np.ones(len(hashes), bool)


def compute_stability_indices(expected: Histograms, actual: Histograms) -> Mapping[str, float]:
    """Return each field's population stability index: `sum (p - q) ln(p / q)` over its bins."""
    indices = {}
    for name, actual_counts in actual.items():
        counts = np.array([expected[name], actual_counts], float)
        counts = counts[:, counts.any(0)] + 0.5
        first, second = counts / counts.sum(1, keepdims=True)
        indices[name] = float(np.sum((first - second) * np.log(first / second)))
    return indices


def _bin_field(
    encoded: ColumnsByName, name: str, knots: Sequence[float] | None
) -> tuple[NDArray[np.uint32], NDArray[np.int8], int]:
    """Return an integer for each row's value, the bin of each value, and the number of bins."""
    column = encoded[get_feature_column(name)]
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if knots:
        numbers = np.asarray(column)
        bins = np.isnan(numbers) * np.int8(len(knots))
        for knot in np.array(knots[:-1], np.float32):
            bins += numbers > knot
        return np.fmin(numbers, np.inf).view(np.uint32), bins, len(knots) + 1
    if isinstance(column, pa.ListArray):
        codes, ends = column.flatten().to_numpy(), column.value_lengths().to_numpy().cumsum()
        values = np.diff(codes.cumsum()[ends - 1], prepend=0).astype(np.uint32)
    else:
        codes = np.asarray(column)
        values = codes.view(np.uint32)
    bins = (codes - OTHER).astype(np.int8) * (codes < CODE_BIN_COUNT) + OTHER
    return values, bins, CODE_BIN_COUNT
