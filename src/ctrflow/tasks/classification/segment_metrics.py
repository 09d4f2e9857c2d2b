"""Measure scored rows by segment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.metrics.classification import RocCurve, ScoredRows
from ctrflow.metrics.click_metrics import ClickMetrics
from ctrflow.metrics.influences import compute_influences
from ctrflow.metrics.intervals import estimate_metric
from ctrflow.tasks.classification.segments import MAX_SEGMENTS

MISSING_SEGMENT, OTHER_SEGMENT = "(missing)", "(other)"


def measure_segments(
    variant_name: str,
    rows: ScoredRows,
    groups: NDArray[np.int64] | None,
    segments: Mapping[str, pa.Array | pa.ChunkedArray],
) -> Iterator[dict[str, Any]]:
    """Yield the rows of segments.csv. A segment with one class has no metrics."""
    for title, values in segments.items():
        for name, indices in _group_rows(values):
            subset = ScoredRows(*(None if array is None else array[indices] for array in rows))  # type: ignore[arg-type]
            record = {"variant": variant_name, "column": title, "segment": name}
            yield record | _measure_rows(subset, None if groups is None else groups[indices])


def build_record_batch(records: Sequence[Mapping[str, Any]]) -> pa.RecordBatch:
    """A column is null in the records that lack its key."""
    names = dict.fromkeys(name for record in records for name in record)
    return pa.record_batch({name: [record.get(name) for record in records] for name in names})


def _group_rows(values: pa.Array | pa.ChunkedArray) -> list[tuple[str, NDArray[np.intp]]]:
    """Return the name and the row indices of each segment, sorted by name."""
    encoded = pa.chunked_array([values]).fill_null(MISSING_SEGMENT).dictionary_encode()
    encoded = encoded.combine_chunks()
    codes = encoded.indices.to_numpy()
    largest = np.argsort(-np.bincount(codes), kind="stable")[:MAX_SEGMENTS].tolist()
    named = sorted((encoded.dictionary[code].as_py(), code) for code in largest)
    segments = [(name, np.flatnonzero(codes == code)) for name, code in named]
    if len(other_rows := np.flatnonzero(~np.isin(codes, largest))):
        segments.append((OTHER_SEGMENT, other_rows))
    return segments


def _measure_rows(rows: ScoredRows, groups: NDArray[np.int64] | None) -> dict[str, Any]:
    record: dict[str, Any] = {"rows": len(rows.labels), "clicks": int(rows.labels.sum())}
    if not np.bincount(rows.labels, rows.weights, 2).all():
        return record
    roc = RocCurve.from_scores(rows)
    influence = compute_influences(rows, roc, groups)["auroc"]
    auroc = estimate_metric("auroc", roc.compute_area(), influence)
    record |= {"auroc": auroc.value, "logloss": rows.compute_log_loss()}
    if auroc.low < auroc.high:  # Not within one group, and not without any ranking error.
        record |= {"auroc_low": auroc.low, "auroc_high": auroc.high}
    return record | ClickMetrics.from_scores(rows, roc, groups).model_dump(exclude_none=True)
