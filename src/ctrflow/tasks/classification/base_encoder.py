"""The encoder of the model of `train.warm_start`, as the preprocess step uses it."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ctrflow.artifacts.manifest import read_manifest
from ctrflow.data.io.row_hashes import Hashes
from ctrflow.data.schema import BASE_MODEL_DIRECTORY
from ctrflow.errors import InputError
from ctrflow.tasks.classification.encoding import Encoder, Fields
from ctrflow.tasks.classification.training_reference import (
    RowSummary,
    TrainingReference,
    read_row_hashes,
    select_new_rows,
)


class BaseEncoder(NamedTuple):
    directory: Path
    encoder: Encoder
    reference: TrainingReference | None
    training_hashes: Hashes
    checks_overlap: bool
    """Whether held-out rows are compared with the model's training rows."""

    @classmethod
    def load(cls, directory: Path, checks_overlap: bool = True) -> Self:
        card = read_manifest(directory)["summary"]
        encoder = Encoder.load(Fields.model_validate(card["fields"]), directory)
        if not (stored_reference := card.get("training_reference")):
            return cls(directory, encoder, None, np.empty(0, np.uint64), checks_overlap=False)
        reference = TrainingReference.model_validate(stored_reference)
        return cls(directory, encoder, reference, read_row_hashes(directory), checks_overlap)

    @classmethod
    def find_in(cls, step_directory: Path) -> Self | None:
        directory = step_directory / BASE_MODEL_DIRECTORY
        return cls.load(directory) if directory.exists() else None

    def hash_rows(self, rows: pa.Table) -> Hashes:
        """Return the hashes of raw `rows` that `require_new_rows` can check."""
        if not (self.checks_overlap and self.reference and len(rows)):
            return np.empty(0, np.uint64)
        summary = RowSummary.from_rows(self.encoder.fields, self.encoder.encode(rows), len(rows))
        return summary.limit_hashes(self.reference.max_hash).hashes

    def require_new_rows(self, held_out_hashes: Hashes) -> None:
        """Raise InputError if the model was trained on these validation and test rows."""
        if not self.reference:
            return
        is_new = select_new_rows(held_out_hashes, self.training_hashes, self.reference)
        if is_new is not None and not is_new.all():
            raise InputError(
                "the model of train.warm_start was trained on rows of this run's validation or "
                "test split, which would inflate the metrics; pass only newer rows"
            )
