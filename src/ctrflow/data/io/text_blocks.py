"""Convert the text rows of a delimited file or a worksheet into raw batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.io.csv_dialect import Layout
from ctrflow.data.io.number_parser import may_contain
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.total_rows import skip_total_row

HEADER_PADDING = ' \t"\ufeff'
"""A repeated header may start with its file's byte-order mark, which also hides a quote."""


class Block(NamedTuple):
    """Consecutive rows, with every column as text."""

    batch: pa.RecordBatch
    line_numbers: NDArray[np.int64]


def create_raw_batches(
    source: str, blocks: Iterable[Block], layout: Layout, row_unit: str
) -> Iterator[RawBatch]:
    """Select the layout's columns. Skip and count empty rows, repeated headers and a total row."""
    source_names = {
        name: layout.header[index] or name for name, index in layout.column_indices.items()
    }

    def create_raw_batch(block: Block) -> RawBatch:
        batch, line_numbers = block
        is_data = _find_non_empty_rows(batch) & ~_find_header_rows(batch, layout.header)
        if skipped_row_count := len(batch) - int(np.count_nonzero(is_data)):
            batch, line_numbers = batch.filter(is_data), line_numbers[is_data]
        columns = {str(index): column for index, column in enumerate(batch.columns)}
        return RawBatch(
            source,
            columns,
            line_numbers,
            row_unit,
            skipped_row_count=skipped_row_count,
            source_names=source_names,
        )

    for raw_batch in skip_total_row(map(create_raw_batch, blocks)):
        columns = {
            name: raw_batch.columns[str(index)] for name, index in layout.column_indices.items()
        }
        yield replace(raw_batch, columns=columns)


def _find_non_empty_rows(batch: pa.RecordBatch) -> NDArray[np.bool_]:
    is_non_empty = np.zeros(len(batch), dtype=bool)
    for column in batch.columns:
        is_non_empty |= pc.binary_length(pc.ascii_trim_whitespace(column)).to_numpy() > 0
        if is_non_empty.all():
            break
    return is_non_empty


def _find_header_rows(batch: pa.RecordBatch, header: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask of the rows that equal `header`, as in concatenated files."""
    is_header = np.full(len(batch), len(header) > 1)
    for column, name in zip(batch.columns, header, strict=True):
        if name and not may_contain(column, name[0]):
            return np.zeros(len(batch), bool)
        is_header &= np.asarray(pc.equal(pc.utf8_trim(column, HEADER_PADDING), name))
        if not is_header.any():
            break
    return is_header
