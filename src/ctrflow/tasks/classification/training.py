"""The train step: fit one variant, explain it, and score the validation and test rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch import nn

from ctrflow.artifacts.manifest import read_summary
from ctrflow.config.training import ValidationRecord
from ctrflow.data.io.partitions import RowMask, read_array, read_columns
from ctrflow.data.row_selection import select_stratified_rows
from ctrflow.data.schema import GROUP, LABEL, LOGIT, ROW, SPLIT, WEIGHT, get_logit_column
from ctrflow.errors import TrainingError
from ctrflow.metrics.classification import Labels, sigmoid
from ctrflow.progress import report_progress
from ctrflow.results.records import WEIGHTS_FILE, TrainingSummary, Trial, VariantFailure
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.dataset import (
    compute_logits,
    load_examples,
    measure_lists,
    predict_logits,
    read_examples,
)
from ctrflow.tasks.classification.importance import compute_explanation
from ctrflow.tasks.classification.memory_estimate import (
    estimate_memory,
)
from ctrflow.tasks.classification.models.base import Classifier, FitContext, FitResult
from ctrflow.tasks.classification.models.per_label import PerLabelClassifier
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.tasks.classification.records import TrainedClassifier
from ctrflow.tasks.training_outputs import write_training_outputs
from ctrflow.training import distributed
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.device import Hardware, select_hardware
from ctrflow.training.examples import Examples
from ctrflow.training.memory_check import require_memory
from ctrflow.training.validation_metrics import compute_validation_metrics

MIN_LOGIT_RANGE = 1e-6
"""Validation logits with a smaller range count as constant."""
MAX_VALIDATION_ROWS = 2_000_000
"""The maximum number of validation rows that early stopping and explanations use."""
SUFFICIENT_CLASS_SIZE = 25_000
"""With this many validation rows of each class, more would hardly change which epoch is best."""
TRAINING_ROWS_PER_VALIDATION_ROW = 8


def write_trained_model(
    encoded_directory: Path,
    variant: Variant,
    weights_directory: Path,
    scores_directory: Path,
    on_validation: Callable[[ValidationRecord], None] = lambda record: None,
    row_mask: RowMask = None,
) -> TrainedClassifier | VariantFailure:
    """Write the best weights, and the logits of the validation and test rows."""

    def train_and_score(directory: Path) -> tuple[TrainedClassifier, pa.Table]:
        model, trained = train_variant(
            encoded_directory, variant, on_validation, directory, row_mask
        )
        report_progress("scoring")
        predictions = [
            _predict_split(model, variant, encoded_directory, split) for split in ("val", "test")
        ]
        save_file(model.state_dict(), directory / WEIGHTS_FILE)
        return trained, pa.concat_tables(predictions)

    return write_training_outputs(
        encoded_directory, variant, train_and_score, weights_directory, scores_directory
    )


def train_variant(
    encoded_directory: Path,
    variant: Variant,
    on_validation: Callable[[ValidationRecord], None] = lambda record: None,
    scratch_directory: Path | None = None,
    row_mask: RowMask = None,
) -> tuple[Classifier, TrainedClassifier]:
    """Fit and explain a model. A large training set is shuffled in `scratch_directory`.

    `row_mask` restricts the training rows.
    """
    summary = read_summary(encoded_directory, EncodedSummary)
    fields = summary.fields.drop_numeric_fields(variant.without)
    selects_device = variant.spec.reads_setting("train.device")
    hardware = select_hardware(variant.train) if selects_device else Hardware()

    train_labels = read_array(encoded_directory / "train", LABEL)
    train_mask, logit_correction = select_training_rows(train_labels, variant)
    if row_mask is not None:
        train_mask &= row_mask
    validation_labels = read_array(encoded_directory / "val", LABEL)
    validation_mask = select_validation_rows(validation_labels, len(train_labels))
    row_count = int(train_mask.sum())
    entry_count = sum(each.mean_length for each in measure_lists(encoded_directory / "val", fields))
    estimates = estimate_memory(variant, fields, row_count, int(validation_mask.sum()), entry_count)
    require_memory(estimates, hardware)
    validation = load_examples(
        encoded_directory, "val", hardware.device, validation_mask, variant.without
    )

    context = FitContext(
        variant=variant,
        fields=fields,
        encoded_directory=encoded_directory,
        train_mask=train_mask,
        logit_correction=logit_correction,
        validation_examples=validation,
        validate=partial(_validate_model, validation, logit_correction),
        on_validation=on_validation,
        hardware=hardware,
        scratch_directory=scratch_directory,
        checkpoint=Checkpoint.from_variant(encoded_directory, variant),
        entry_count=entry_count,
    )
    torch.manual_seed(variant.train.seed)
    trials: list[Trial] = []
    result: FitResult
    if variant.tune.trials:
        from ctrflow.tasks.classification.tuning import tune_variant  # Loads Optuna.

        result, trials = tune_variant(context)
    else:
        result = variant.spec.fit(context)
    variant = result.variant or variant
    model = result.model
    model.bias.data += logit_correction
    if fields.auxiliary_labels and not variant.spec.is_network:
        result = _fit_auxiliary_labels(replace(context, variant=variant), result, validation_mask)
        model = result.model
    training = TrainingSummary(
        history=list(result.history),
        parameter_count=model.count_parameters(),
        train_rows=row_count,
        train_seconds=result.seconds,
        resolved_hyperparameters={
            **hardware.describe_environment(),
            **result.resolved_hyperparameters,
        },
        exhausted_limit=result.exhausted_limit,
        trials=trials,
    )

    explanation = None
    explained_row_count = variant.explain.resolve_row_count(row_count)
    if explained_row_count and distributed.get_rank() == 0:
        with hardware.create_autocast():
            explanation = compute_explanation(model, validation, fields.names, explained_row_count)
    return model, TrainedClassifier(variant=variant, training=training, explanation=explanation)


def _validate_model(
    validation: Examples, logit_correction: float, model: nn.Module
) -> tuple[float, float]:
    logits = compute_logits(model, validation.features) + logit_correction
    metrics = compute_validation_metrics(logits, validation.targets, validation.weights)
    log_loss, auroc = metrics.tolist()
    return log_loss, auroc


def _fit_auxiliary_labels(
    context: FitContext, main_result: FitResult, validation_mask: NDArray[np.bool_]
) -> FitResult:
    """Fit the variant again for each auxiliary label, and combine the models."""
    results = [main_result]
    for column in context.fields.list_label_columns()[1:]:
        labels = read_array(context.encoded_directory / "val", column)[validation_mask]
        validation = context.validation_examples
        validation = validation._replace(targets=torch.tensor(labels).to(validation.targets))
        label_context = replace(
            context,
            label_column=column,
            validation_examples=validation,
            validate=partial(_validate_model, validation, 0),
        )
        results.append(context.variant.spec.fit(label_context))
    model = PerLabelClassifier([result.model for result in results]).eval()
    return replace(main_result, model=model, seconds=sum(result.seconds for result in results))


def select_validation_rows(labels: Labels, train_row_count: int) -> NDArray[np.bool_]:
    """Return the rows that early stopping uses, which are a sample of a large split."""
    click_count = int(np.count_nonzero(labels))
    sufficient_count = (
        SUFFICIENT_CLASS_SIZE * len(labels) // min(click_count, len(labels) - click_count)
    )
    row_count = max(sufficient_count, train_row_count // TRAINING_ROWS_PER_VALIDATION_ROW)
    return select_stratified_rows(labels, min(row_count, MAX_VALIDATION_ROWS), seed=0)


def select_training_rows(labels: Labels, variant: Variant) -> tuple[NDArray[np.bool_], float]:
    """Return the mask of training rows, and the logit correction for the excluded negatives."""
    config, mask = variant.train, np.ones(len(labels), dtype=bool)
    is_negative = labels == 0
    negative_count = np.count_nonzero(is_negative)
    sample_size = math.ceil(negative_count * config.keep_negatives)
    if sample_size < negative_count:
        mask[is_negative] = select_stratified_rows(labels[is_negative], sample_size, config.seed)
    has_row_limit = variant.spec.reads_setting("train.baseline_rows")
    if has_row_limit and np.count_nonzero(mask) > config.baseline_rows:
        mask[mask] = select_stratified_rows(labels[mask], config.baseline_rows, config.seed)
        if not np.ptp(labels[mask]):
            raise TrainingError(
                "the sampled training rows have a single class; "
                f"increase train.baseline_rows (currently {config.baseline_rows})"
            )
    return mask, math.log(sample_size / negative_count)


def _predict_split(
    model: Classifier, variant: Variant, encoded_directory: Path, split: str
) -> pa.Table:
    """Score in float32, so that a row's probability does not depend on the training precision."""
    device = next(iter(model.state_dict().values())).device
    all_logits = np.concatenate(
        [
            predict_logits(model.compute_label_logits, [x.to(device) for x in part.features])
            for part in read_examples(encoded_directory, split, excluded_fields=variant.without)
        ]
    )
    logits, *auxiliary_logits = np.ascontiguousarray(all_logits.T)
    if not np.isfinite(all_logits).all():
        raise TrainingError(
            "the predictions are NaN; "
            f"reduce train.learning_rate (currently {variant.train.learning_rate})"
        )
    if split == "val" and np.ptp(logits) < MIN_LOGIT_RANGE:
        raise TrainingError(
            f"the predictions are constant ({sigmoid(logits)[0]:.4f} for every row)"
        )
    fields = read_summary(encoded_directory, EncodedSummary).fields
    names = [ROW, LABEL, WEIGHT, GROUP, *fields.list_label_columns()[1:]]
    table = read_columns(encoded_directory / split, names)
    for name, values in zip(fields.auxiliary_labels, auxiliary_logits, strict=True):
        table = table.append_column(get_logit_column(name), [values])
    return table.add_column(1, SPLIT, pa.repeat(split, len(table))).append_column(LOGIT, [logits])
