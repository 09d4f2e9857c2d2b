"""Select random rows, with an exact count for each class, in memory independent of the total."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.data.schema import LABEL, LabelCounts

type Mask = NDArray[np.bool_]

BLOCK_ROWS = 1 << 26
"""Each block of this many consecutive rows of a class gives its exact share of the sample."""


class StratifiedSelector:
    """Selects `row_count` rows of one pass over a source, at the click rate closest to its own.

    `row_count` is less than the source's. The selection does not depend on the batch sizes.
    """

    def __init__(self, source_counts: LabelCounts, row_count: int, seed: int) -> None:
        click_count = round(row_count * source_counts.clicks / source_counts.total)
        class_sizes = (source_counts.non_clicks, source_counts.clicks)
        selected_counts = (row_count - click_count, click_count)
        rng = np.random.default_rng(seed)
        self._blocks = [
            _generate_blocks(class_sizes[label], selected_counts[label], rng, (seed, label))
            for label in (0, 1)
        ]
        self._pending = [next(blocks, np.empty(0, bool)) for blocks in self._blocks]

    def select_rows(self, labels: NDArray[np.int8]) -> Mask:
        """Return the mask of the next rows, which have `labels`."""
        mask = np.empty(len(labels), bool)
        for label, blocks in enumerate(self._blocks):
            is_in_class = labels == label
            count, pending = np.count_nonzero(is_in_class), self._pending[label]
            while len(pending) < count:
                # The blocks run out if the source has grown, which the fingerprint check reports.
                pending = np.concatenate([pending, next(blocks, np.zeros(count, bool))])
            mask[is_in_class], self._pending[label] = pending[:count], pending[count:]
        return mask

    def filter_batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield batch.filter(self.select_rows(batch[LABEL].to_numpy()))


def select_stratified_rows(labels: NDArray[np.int8], row_count: int, seed: int) -> Mask:
    """Return a mask of `row_count` random rows whose click rate is closest to that of `labels`."""
    if row_count >= len(labels):
        return np.ones(len(labels), dtype=bool)
    return StratifiedSelector(LabelCounts.from_labels(labels), row_count, seed).select_rows(labels)


def _generate_blocks(
    class_size: int, selected_count: int, first_rng: np.random.Generator, seed: tuple[int, int]
) -> Iterator[Mask]:
    """Both classes share `first_rng`. A later block's generator is independent of the batches."""
    for start in range(0, class_size, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, class_size)
        block = np.zeros(stop - start, bool)
        block[: selected_count * stop // class_size - selected_count * start // class_size] = True
        (np.random.default_rng([*seed, start]) if start else first_rng).shuffle(block)
        yield block
