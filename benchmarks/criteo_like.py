"""Write a generated log with the size, the cardinalities and the skew of Criteo's.

Usage: python -m benchmarks.criteo_like FILE [ROWS]
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

ROWS = 45_840_617
NUMERIC_FIELDS = 13
# fmt: off
DISTINCT_VALUE_COUNTS = (
    1_460, 583, 10_131_227, 2_202_608, 305, 24, 12_517, 633, 3, 93_145, 5_683, 8_351_593, 3_194,
    27, 14_992, 5_461_306, 10, 5_652, 2_173, 4, 7_046_547, 18, 15, 286_181, 105, 142_572,
)
"""The distinct values of each categorical field of train.txt: 33.8M."""
FREQUENT_VALUE_COUNTS = (
    1_450, 560, 230_000, 150_000, 300, 20, 12_000, 630, 3, 54_000, 5_200, 220_000, 3_190,
    27, 11_700, 195_000, 10, 4_700, 2_000, 4, 170_000, 17, 15, 48_000, 90, 36_000,
)
"""Approximately, the values that occur at least ten times: 1.1M."""
# fmt: on
MAIN_EFFECTS = (0, 1, 2, 3, 6, 9, 10, 14, 17, 23)
PAIRS = ((1, 13), (5, 16), (7, 21), (19, 24))
CHUNK = 1 << 18


def draw_codes(
    rng: np.random.Generator, rows: int, table_scale: int = 1
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Return Zipf-distributed codes from 1, (fields, rows), and a mask of singleton values."""
    sizes = table_scale * np.array(FREQUENT_VALUE_COUNTS, np.int32)[:, None]
    codes = np.exp(np.log1p(sizes, dtype=np.float32) * rng.random((len(sizes), rows), np.float32))
    is_singleton = (
        rng.random(codes.shape)
        < np.subtract(DISTINCT_VALUE_COUNTS, FREQUENT_VALUE_COUNTS)[:, None] / ROWS
    )
    return codes.astype(np.int32).clip(max=sizes), is_singleton


def generate_chunk(start: int, rows: int, effects: NDArray[np.float64]) -> pa.Table:
    rng = np.random.default_rng(start)
    (codes, is_singleton), levels = (
        draw_codes(rng, rows),
        rng.standard_normal((NUMERIC_FIELDS, rows)),
    )
    signals = effects[codes + 1000 * np.arange(len(codes))[:, None]] * ~is_singleton
    logits = -1.4 + 0.2 * levels[:5].sum(0) + 0.25 * signals[list(MAIN_EFFECTS)].sum(0)
    logits += 0.45 * sum(signals[first] * signals[second] for first, second in PAIRS)
    columns = [pa.array((rng.logistic(size=rows) < logits).astype(np.int8))]
    for field, level in enumerate(levels):
        missing = rng.random(rows) < 0.15 * (field % 4)
        columns.append(pa.array(np.exp(1 + field % 4 + 1.2 * level).astype(np.int32), mask=missing))
    values = np.where(
        is_singleton, max(FREQUENT_VALUE_COUNTS) + 1 + start + np.arange(rows), codes
    ).astype(np.uint32)
    for field_values in values * np.uint32(2654435761):
        columns.append(
            pa.array(np.frombuffer(field_values.tobytes().hex().encode(), "S8")).cast("string")
        )
    return pa.table(columns, names=list(map(str, range(len(columns)))))


def write(path: Path, rows: int = ROWS) -> None:
    effects = np.random.default_rng(2014).standard_normal(
        max(FREQUENT_VALUE_COUNTS) + 1000 * len(FREQUENT_VALUE_COUNTS)
    )
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with pa.output_stream(path) as stream:
        for start in range(0, rows, CHUNK):
            pyarrow.csv.write_csv(
                generate_chunk(start, min(CHUNK, rows - start), effects), stream, options
            )


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
