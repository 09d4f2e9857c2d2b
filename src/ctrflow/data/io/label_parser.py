"""Parse a label column into zeros and ones."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.config.data import Columns
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.schema import get_label_column

BOOLEAN_LABELS = {"true": 1, "false": 0, "yes": 1, "no": 0, "t": 1, "f": 0, "y": 1, "n": 0}
LABEL_FORMATS = "0/1, -1/1, true/false, yes/no, t/f or y/n"


def parse_label(text: str) -> int | None:
    """Return 1, 0 or -1 for that number or a boolean word, and None for any other `text`."""
    try:
        value = float(BOOLEAN_LABELS.get(text.lower(), text.replace(",", ".")))
    except ValueError:
        return None
    return int(value) if value in (1, 0, -1) else None


def get_label_key(text: str) -> str | None:
    """Return a key that is equal for equivalent label texts, such as Y, yes and 1."""
    number = parse_label(text)
    return (text.casefold() or None) if number is None else str(number)


class LabelParser:
    """Parses the batches of one source. It stores the negative label, to reject a third value."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.negative_label: int | str | None = None

    def parse_labels(self, batch: RawBatch) -> pa.Array:
        """Return int8 zeros and ones, and null for a value that equals `columns.threshold`."""
        name, threshold = self.columns.label, self.columns.threshold
        if threshold is not None:
            (values,) = batch.read_numbers([name])
            batch.reject_any([name], values.is_null(), "is not a label")
            signs = np.sign(values.to_numpy() - np.float32(threshold))
            return pa.array((signs > 0).astype(np.int8), mask=signs == 0)
        texts = batch.read_categories([name])[0].fill_null("")
        encoded = texts.dictionary_encode()
        labels = []
        for text in encoded.dictionary.to_pylist():
            is_positive, problem = self._classify_label(text)
            if problem:
                batch.reject_any([name], pc.equal(texts, text), problem)
            labels.append(int(is_positive))
        return pa.array(labels, pa.int8()).take(encoded.indices)

    def parse_auxiliary_labels(self, batch: RawBatch, labels: pa.Array) -> dict[str, pa.Array]:
        """Return those that `batch` has, by stored name. `labels` are its parsed main labels.

        A missing value is 0 where the main label is not 1, as a conversion without a click is.
        """
        arrays = {}
        for name in filter(batch.columns.__contains__, self.columns.auxiliary_labels):
            texts = mask_missing_ids(batch.read_categories([name])[0])
            encoded = texts.dictionary_encode()
            numbers = pa.array(map(parse_label, encoded.dictionary.to_pylist()), pa.int8())
            values = numbers.take(encoded.indices)
            is_invalid = pc.and_(values.is_null(), texts.is_valid())
            batch.reject_any([name], is_invalid, f"is not a label; use {LABEL_FORMATS}")
            is_required = pc.equal(labels, 1).fill_null(False)
            batch.reject_any(
                [name],
                pc.and_(values.is_null(), is_required),
                f"is missing; only a row with a negative {self.columns.label} may lack it",
            )
            arrays[get_label_column(name)] = pc.equal(values, 1).fill_null(False).cast(pa.int8())
        return arrays

    def _classify_label(self, text: str) -> tuple[bool, str]:
        """Return whether `text` is the positive label, and why it is invalid, or ""."""
        positive = self.columns.positive
        value = get_label_key(text) if positive else parse_label(text)
        if value is None:
            if text and not positive:
                return False, f"is not a label; use {LABEL_FORMATS}, or set columns.positive"
            return False, "is not a label"
        if value == (get_label_key(positive) if positive else 1):
            return True, ""
        if self.negative_label in (None, value):
            self.negative_label = value
            return False, ""
        if positive:
            return False, (
                f"is a third label value: columns.positive is '{positive}' "
                f"and the negative label is '{self.negative_label}'"
            )
        return False, "mixes the labels 0 and -1"
