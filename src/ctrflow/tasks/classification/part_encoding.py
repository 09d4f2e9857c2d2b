"""Encode the parts of a sample as Parquet, and collect the statistics that a saved model keeps."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.concurrency import map_in_threads
from ctrflow.data.io.partitions import write_part
from ctrflow.data.io.row_hashes import Hashes
from ctrflow.data.sample_parts import SamplePart
from ctrflow.data.schema import ROW, SPLIT, SPLITS, WEIGHT
from ctrflow.progress import report_progress
from ctrflow.resource_limits import count_threads
from ctrflow.tasks.classification.encoder_fitting import FittedEncoder
from ctrflow.tasks.classification.shift import count_unknown_values
from ctrflow.tasks.classification.training_reference import RowSummary, compute_max_hash
from ctrflow.tasks.shift import UnknownCounts

ENCODING_BYTES_PER_CELL = 16
"""An upper estimate for a thread that encodes one part."""
COUNTS_FILE, HASHES_FILE = "counts.json", "hashes.npz"


class EncodingStatistics(NamedTuple):
    unknown_counts: UnknownCounts
    """Of the validation rows."""
    train: RowSummary
    validation: RowSummary
    held_out_hashes: Hashes
    """Of the validation and test rows, as the model of `train.warm_start` encodes them."""

    @classmethod
    def merge_statistics(cls, statistics: Sequence[Self]) -> Self:
        unknown_counts = UnknownCounts()
        for each in statistics:
            unknown_counts.merge_counts(each.unknown_counts)
        return cls(
            unknown_counts,
            RowSummary.merge_summaries([each.train for each in statistics]),
            RowSummary.merge_summaries([each.validation for each in statistics]),
            np.concatenate([each.held_out_hashes for each in statistics]),
        )

    def save(self, directory: Path) -> None:
        counts = [asdict(self.unknown_counts), self.train.histograms, self.validation.histograms]
        (directory / COUNTS_FILE).write_text(json.dumps(counts), encoding="utf-8")
        hashes = (self.train.hashes, self.validation.hashes, self.held_out_hashes)
        np.savez(directory / HASHES_FILE, *hashes, allow_pickle=False)

    @classmethod
    def load(cls, directory: Path) -> Self:
        unknown_counts, *histograms = json.loads((directory / COUNTS_FILE).read_bytes())
        with np.load(directory / HASHES_FILE) as arrays:
            *hashes, held_out_hashes = arrays.values()
        train, validation = map(RowSummary, histograms, hashes)
        return cls(UnknownCounts(**unknown_counts), train, validation, held_out_hashes)


def write_encoded_parts(
    parts: Sequence[SamplePart], fitted: FittedEncoder, directory: Path
) -> list[EncodingStatistics]:
    """Write a subdirectory for each split, and return each part's statistics."""
    encoder, max_hash = fitted.encoder, compute_max_hash(fitted.summary.row_count)

    def summarize_rows(rows: pa.Table) -> RowSummary:
        return RowSummary.from_rows(encoder.fields, rows, len(rows)).limit_hashes(max_hash)

    def encode_part(part_index: int) -> EncodingStatistics:
        raw, assignments = parts[part_index].read_rows(), parts[part_index].assignments
        copied_names = (ROW, *encoder.fields.list_label_columns(), WEIGHT)
        table = pa.table(
            {name: raw[name] for name in copied_names if name in raw.column_names}
            | {name: assignments[name] for name in assignments.column_names if name != SPLIT}
            | encoder.encode(raw)
        )
        # Parquet then stores no definition levels, which would take a third of the write time.
        table = table.cast(pa.schema([field.with_nullable(False) for field in table.schema]))
        splits = assignments[SPLIT].to_numpy()
        tables = {
            name: pc.take(table, np.flatnonzero(splits == index), boundscheck=False)
            for index, name in enumerate(SPLITS)
        }
        for name, rows in tables.items():
            write_part(directory / name, part_index, rows)
        held_out_hashes = np.empty(0, np.uint64)
        if fitted.base:
            held_out_hashes = fitted.base.hash_rows(raw.filter(pc.greater(splits, 0)))
        return EncodingStatistics(
            count_unknown_values(encoder.fields, tables["val"], len(tables["val"])),
            summarize_rows(tables["train"]),
            summarize_rows(tables["val"]),
            held_out_hashes,
        )

    row_count = max((len(part.assignments) for part in parts), default=0)
    thread_count = count_threads(ENCODING_BYTES_PER_CELL * row_count * len(encoder.fields.names))
    statistics = []
    for each in map_in_threads(encode_part, range(len(parts)), thread_count):
        statistics.append(each)
        report_progress("encoding", len(statistics) / len(parts))
    return statistics
