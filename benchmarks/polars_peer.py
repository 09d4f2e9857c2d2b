"""Encode a Criteo file with Polars, in memory. It validates nothing, and saves no vocabulary.

Usage: python -m benchmarks.polars_peer CRITEO_FILE DIRECTORY
"""

import sys

import numpy as np

NUMERIC_COUNT, CATEGORICAL_COUNT, MIN_COUNT = 13, 26, 5


def write_encoded_splits(path: str, directory: str) -> None:
    import polars as pl

    dtypes = [pl.Int8] + [pl.Float32] * NUMERIC_COUNT + [pl.String] * CATEGORICAL_COUNT
    schema = {f"c{index}": dtype for index, dtype in enumerate(dtypes)}
    rows = pl.read_csv(path, has_header=False, separator="\t", schema=schema)
    fifths = np.random.default_rng(0).integers(5, size=len(rows), dtype=np.int8)
    rows = rows.with_columns(split=(fifths - 2).clip(min=0))
    in_training = pl.col("split") == 0

    counts = [
        rows.lazy().filter(in_training).group_by(name).len().filter(pl.col("len") >= MIN_COUNT)
        for name, dtype in schema.items()
        if dtype == pl.String
    ]
    expressions = []
    for table in pl.collect_all(counts):
        values = table.to_series().drop_nulls()
        expressions.append(pl.col(values.name).cast(pl.Enum(values), strict=False).to_physical())
    logs = pl.col(pl.Float32).abs().log1p() * pl.col(pl.Float32).sign()
    training_logs = logs.filter(in_training)
    rows = rows.with_columns(*expressions, (logs - training_logs.mean()) / training_logs.std())
    for index in range(3):
        selected = rows.filter(pl.col("split") == index)
        selected.write_parquet(f"{directory}/split-{index}.parquet", compression="lz4")


if __name__ == "__main__":
    write_encoded_splits(*sys.argv[1:])
