"""Write the train step's outputs, in the same form for every task."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ctrflow.artifacts.manifest import create_atomic_directory, write_manifest
from ctrflow.config.base import BaseConfig
from ctrflow.config.variant import BaseVariant
from ctrflow.data.schema import SPLIT
from ctrflow.errors import TrainingError
from ctrflow.results.records import PREDICTIONS_FILE, VariantFailure
from ctrflow.training.checkpoint import Checkpoint


def write_training_outputs[Summary: BaseConfig](
    encoded_directory: Path,
    variant: BaseVariant,
    train_model: Callable[[Path], tuple[Summary, pa.Table]],
    weights_directory: Path,
    scores_directory: Path,
) -> Summary | VariantFailure:
    """Call `train_model`, write both directories atomically, and delete the checkpoints.

    `train_model` saves the weights in the directory that it is given, and returns a summary and
    the validation and test predictions. A TrainingError, such as divergence, is recorded as a
    VariantFailure, so that the other variants of the grid still run.
    """
    outcome: Summary | VariantFailure
    with (
        create_atomic_directory(weights_directory) as temporary_weights,
        create_atomic_directory(scores_directory) as temporary_scores,
    ):
        try:
            outcome, predictions = train_model(temporary_weights)
            pq.write_table(predictions, temporary_scores / PREDICTIONS_FILE, use_dictionary=[SPLIT])
        except TrainingError as error:
            outcome = VariantFailure.from_key(variant.get_key(), str(error))
        write_manifest(temporary_weights, outcome)
        write_manifest(temporary_scores, outcome)
    if checkpoint := Checkpoint.from_variant(encoded_directory, variant):
        checkpoint.remove_all()
    return outcome
