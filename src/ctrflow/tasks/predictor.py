"""The interface of a loaded model, and the in-memory scoring that row predictors share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.tasks.shift import MIN_ROW_COUNT, UnknownCounts, UnknownRates, describe_unusable_fields

if TYPE_CHECKING:
    import pandas as pd


class ScoredBatch(NamedTuple):
    batch: RawBatch
    outputs: dict[str, Any]
    unknown_counts: UnknownCounts


class Predictor(Protocol):
    """A saved model of any task, loaded for scoring."""

    command: ClassVar[str]
    """The ctrflow command that applies it to a file."""
    name: str
    """The name of its variant."""

    def predict(self, rows: Any) -> pd.DataFrame:
        """Score a DataFrame, an Arrow table, a dict that is one row, or a list of dicts."""


class RowPredictor(ABC):
    """A Predictor that scores each input row independently, so that a file can be streamed."""

    command: ClassVar[str] = "predict"
    name: str
    id_columns: Sequence[str]
    """Input columns that `ctrflow predict` copies to its output."""
    output_columns: Sequence[str]
    always_written_columns: Sequence[str]
    """The columns that identify a file as earlier predictions, which may be overwritten."""
    output_dtypes: Mapping[str, DTypeLike]
    """The dtype of each output column. Only the default `build_frame` reads it."""
    validation_rates: Mapping[str, UnknownRates] = MappingProxyType({})
    """The reference for detecting distribution shift. Fields without an entry are not checked."""

    @abstractmethod
    def get_column_selection(
        self, encoding: str, passthrough_columns: Sequence[str]
    ) -> ColumnSelection:
        """Select the model's input columns and, where present, `passthrough_columns`."""

    @abstractmethod
    def predict_batch(
        self, batch: RawBatch, unknown_counts: UnknownCounts | None = None
    ) -> dict[str, Any]:
        """Return an array for each output column, and add unknown values to `unknown_counts`.

        If an input row can have several output rows, the `row` array holds the index in `batch`
        of each. Threads may call this method concurrently.
        """

    def score_batch(self, batch: RawBatch, counts_unknown: bool = True) -> ScoredBatch:
        unknown_counts = UnknownCounts()
        outputs = self.predict_batch(batch, unknown_counts if counts_unknown else None)
        return ScoredBatch(batch, outputs, unknown_counts)

    def predict(self, rows: Any) -> pd.DataFrame:
        """Score a DataFrame, an Arrow table, a dict that is one row, or a list of dicts.

        Warns if a field that was almost always known in validation is mostly unknown in `rows`.
        This is not an error, because one request may hold many rows of one new user.
        """
        import pandas as pd

        from ctrflow.tasks.parallel_scoring import map_batches  # Loads PyTorch.

        def score_batch(batch: RawBatch) -> ScoredBatch:
            is_small_request = batch.row_numbers.max(initial=0) < MIN_ROW_COUNT
            return self.score_batch(batch, counts_unknown=not is_small_request)

        unknown_counts, scored_batches = UnknownCounts(), []
        batches = read_in_memory(rows, self.get_column_selection("utf-8", ()))
        for batch, outputs, batch_counts in map_batches(score_batch, batches):
            unknown_counts.merge_counts(batch_counts)
            scored_batches.append((batch, outputs))
        if message := describe_unusable_fields(unknown_counts, self.validation_rates):
            warnings.warn(message, stacklevel=2)
        index = rows.index if isinstance(rows, pd.DataFrame) else None
        return self.build_frame(scored_batches, index)

    def build_frame(
        self, scored_batches: Sequence[tuple[RawBatch, dict[str, Any]]], index: pd.Index | None
    ) -> pd.DataFrame:
        """Concatenate the outputs, one row per input row, under the input DataFrame's `index`."""
        import pandas as pd

        columns = {}
        for name, dtype in self.output_dtypes.items():
            arrays = [outputs[name] for _, outputs in scored_batches]
            columns[name] = np.concatenate([np.empty(0, dtype), *arrays])
        return pd.DataFrame(columns, index)
