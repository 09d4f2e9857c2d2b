"""The train step: fit one variant, and predict the validation and test splits."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors.torch import save_file

from ctrflow.data.schema import PREDICTION
from ctrflow.progress import report_progress
from ctrflow.results.records import WEIGHTS_FILE, TrainingSummary, VariantFailure
from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import EncodedDataset
from ctrflow.tasks.recommendation.objectives import get_objective
from ctrflow.tasks.recommendation.records import TrainedRecommender
from ctrflow.tasks.recommendation.schema import TEST, TRAIN, VAL
from ctrflow.tasks.training_outputs import write_training_outputs
from ctrflow.training.device import Hardware, select_hardware


def write_trained(
    encoded_directory: Path, variant: Variant, weights_directory: Path, scores_directory: Path
) -> TrainedRecommender | VariantFailure:
    def train(output_directory: Path) -> tuple[TrainedRecommender, pa.Table]:
        dataset, start_time = EncodedDataset(encoded_directory), time.perf_counter()
        hardware = Hardware()
        if variant.spec.reads_setting("train.device"):
            hardware = select_hardware(variant.resolve_train_config())
        result = variant.spec.fit(dataset, variant, hardware)
        training = TrainingSummary(
            history=result.history,
            parameter_count=result.parameter_count,
            train_rows=np.count_nonzero(dataset.log.splits == TRAIN),
            train_seconds=time.perf_counter() - start_time,
            resolved_hyperparameters=hardware.describe_environment()
            | result.resolved_hyperparameters,
        )

        report_progress("scoring")
        objective = get_objective(dataset.catalogue.is_rating_task)

        def predict_held_out(model: Any) -> pa.Table:
            return pa.concat_tables(
                objective.predict_split(dataset, model, hardware, split) for split in (VAL, TEST)
            )

        predictions = predict_held_out(result.model)
        for column, model in result.reference_models.items():
            predictions = predictions.append_column(column, predict_held_out(model)[PREDICTION])
        trained = TrainedRecommender(
            variant=variant,
            catalogue=dataset.catalogue,
            training=training,
            diagnostics=objective.compute_diagnostics(dataset, result, variant),
        )
        weights = {name: tensor.contiguous() for name, tensor in result.weights.items()}
        save_file(weights, output_directory / WEIGHTS_FILE)
        return trained, predictions

    return write_training_outputs(
        encoded_directory, variant, train, weights_directory, scores_directory
    )
