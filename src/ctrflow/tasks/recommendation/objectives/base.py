"""The interface through which the steps handle both ranking and rating prediction."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pyarrow as pa

from ctrflow.arrays import Array, FloatArray
from ctrflow.tasks.recommendation.config import EventColumns, EventSplitConfig, Variant
from ctrflow.tasks.recommendation.export import Signature
from ctrflow.tasks.recommendation.indexing import IndexedSample
from ctrflow.tasks.recommendation.records import Catalogue, Diagnostics, Evaluation
from ctrflow.tasks.recommendation.split_strategies import SplitAssignment

if TYPE_CHECKING:
    from ctrflow.tasks.recommendation.dataset import EncodedDataset
    from ctrflow.tasks.recommendation.fit_result import FitResult
    from ctrflow.training.device import Hardware


class Objective[Model](ABC):
    """The methods are in the order of the steps that call them."""

    predictor_type: ClassVar[str]
    """The name of a saved model's data directory."""
    label_columns: ClassVar[tuple[str, ...]] = ()
    """The sample's columns that are copied to the encoded events."""

    @abstractmethod
    def assign_splits(self, events: pa.Table, config: EventSplitConfig) -> SplitAssignment:
        """Assign each sampled event to a split, and mark the targets."""

    @abstractmethod
    def get_id_fields(self, columns: EventColumns) -> dict[str, str]:
        """Map the name of each id field that a model must know to its column in the sample."""

    def compute_rating_range(self, events: pa.Table, is_training: Array) -> tuple[float, float]:
        """Return the range to which predicted ratings are clipped."""
        return 0, 0

    @abstractmethod
    def write_features(
        self, sample: IndexedSample, encoded_directory: Path, encoder_directory: Path
    ) -> None:
        """Write the inputs that the models need in addition to the events and the item ids."""

    @abstractmethod
    def predict_split(
        self, dataset: "EncodedDataset", model: Model, hardware: "Hardware", split: int
    ) -> pa.Table:
        """Return the predictions for `split`, with items as indices."""

    def compute_diagnostics(
        self, dataset: "EncodedDataset", result: "FitResult[Model]", variant: Variant
    ) -> Diagnostics:
        """Return the model's diagnostics, with those that apply to every model."""
        return result.diagnostics

    @abstractmethod
    def evaluate(
        self, val: pa.Table, test: pa.Table, catalogue: Catalogue
    ) -> tuple[Evaluation, dict[str, FloatArray]]:
        """Return the metrics of `predict_split`'s tables, and each test user's influences."""

    @abstractmethod
    def build_signature(self, columns: EventColumns) -> Signature:
        """Return the inputs and outputs of a saved model."""
