"""Generate a click log in Criteo's format, with planted interactions and known probabilities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from ctrflow.config.data import CRITEO
from ctrflow.data.schema import LABEL

# fmt: off
CARDINALITIES = (
    24, 30, 20_000, 8_000, 12, 8, 900, 60, 3, 3_000, 400, 15_000, 250,
    16, 700, 10_000, 10, 300, 120, 4, 12_000, 9, 12, 2_000, 40, 1_500,
)
# fmt: on
PLANTED_INTERACTIONS = (("C1", "C2"), ("C5", "C14"), ("I3", "C17"), ("C6", "C9", "C20"))
"""Groups of fields whose product is a term of the logit."""
MAIN_EFFECT_FIELDS = ("I1", "I2", "I6", "I11", "C7", "C8", "C13", "C18", "C23")
NULLABLE_FIELDS = ("I1", "I4", "I10", "I12", "C3", "C19", "C22", "C26")


def generate_click_log(
    row_count: int, cardinalities: Sequence[int] = CARDINALITIES
) -> tuple[pa.Table, NDArray[np.float64]]:
    """Return labelled rows and each row's true click probability. The seed is fixed."""
    rng = np.random.default_rng(2014)
    columns: dict[str, pa.Array] = {}
    signals: dict[str, NDArray[np.float64]] = {}

    def add_column(name: str, values: pa.Array, signal: NDArray[np.float64]) -> None:
        is_missing = rng.random(row_count) < (0.35 if name in NULLABLE_FIELDS else 0.0)
        columns[name] = values.take(pa.array(np.arange(row_count), mask=is_missing))
        signals[name] = np.where(is_missing, 0.0, signal)

    for index, name in enumerate(CRITEO.numeric):
        log_mean = 1.5 + index % 4
        # As in Criteo's data, only I2 has negative values.
        counts = rng.lognormal(log_mean, 1.2, row_count).astype(np.int64)
        add_column(
            name, pa.array(counts - 3 * (name == "I2")), (np.log(counts + 0.5) - log_mean) / 1.2
        )

    for name, cardinality in zip(CRITEO.categorical, cardinalities, strict=True):
        frequencies = 1 / np.arange(1, cardinality + 1) ** 1.1
        frequencies /= frequencies.sum()
        effects = rng.standard_normal(cardinality)
        effects -= frequencies @ effects
        effects /= np.sqrt(frequencies @ effects**2)
        hashes = np.frombuffer(rng.bytes(4 * cardinality).hex().encode(), dtype="S8")
        values = rng.choice(cardinality, row_count, p=frequencies)
        add_column(name, pa.array(hashes).cast(pa.string()).take(values), effects[values])

    logits = -1.55 + 0.27 * np.sum([signals[name] for name in MAIN_EFFECT_FIELDS], axis=0)
    for names in PLANTED_INTERACTIONS:
        logits += 0.65 * np.prod([signals[name] for name in names], axis=0)
    probabilities = 1 / (1 + np.exp(-logits))
    labels = (rng.random(row_count) < probabilities).astype(np.int8)
    return pa.table({LABEL: labels} | columns), probabilities


def write_criteo(table: pa.Table, path: Path) -> None:
    """Write rows in Criteo's format: tab-separated, with no header."""
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with pa.output_stream(path) as stream:
        pyarrow.csv.write_csv(table, stream, options)
