"""The refit step: continue a run's best model on the rows that the run held out."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.artifacts.manifest import create_atomic_directory, read_summary, write_manifest
from ctrflow.data.io.partitions import read_array, read_columns, read_part, write_part
from ctrflow.data.row_selection import select_stratified_rows
from ctrflow.data.schema import LABEL, LOGIT, SPLIT, SPLITS, LabelCounts, get_label_column
from ctrflow.data.splitting import EXCLUDED, SplitSummary
from ctrflow.errors import TrainingError
from ctrflow.metrics.calibration import Calibrator
from ctrflow.metrics.classification import RocCurve
from ctrflow.results.model_package import ModelPackage
from ctrflow.results.records import PREDICTIONS_FILE, VariantFailure
from ctrflow.tasks.classification.ensemble import write_ensemble
from ctrflow.tasks.classification.evaluation import build_scored_rows, select_label
from ctrflow.tasks.classification.export import ModelCard, build_model_package
from ctrflow.tasks.classification.preprocessing import write_encoded_splits
from ctrflow.tasks.classification.recipe import ClassifyRecipe
from ctrflow.tasks.classification.records import TrainedClassifier
from ctrflow.tasks.classification.training import write_trained_model

VALIDATION_FRACTION = 0.2
"""Of the held-out rows: these stop the training, and fit the calibrator and the threshold."""
MAX_VALIDATION_ROWS = 200_000
MIN_VALIDATION_CLASS_SIZE = 20
CONTINUATION_SETTINGS = {
    "train.warm_start": "the evaluated model",
    "train.learning_rate": "auto",
    "train.table_learning_rate": "auto",
    "train.table_l2": "auto",
    "train.checks_per_epoch": "auto",
    "train.processes": 1,
    "train.device": "auto",
}


def refit_model(
    recipe: ClassifyRecipe, model_directory: Path, rows: Path, splits: Path, scratch: Path
) -> tuple[ModelPackage, Path]:
    """Return the refitted model and its weights' directory, which is under `scratch`.

    A network continues on the held-out rows. A baseline is fitted again, on all rows.
    """
    evaluated = read_summary(model_directory, ModelCard).variant
    is_held_out = _write_refit_split(rows, splits, scratch / "split", recipe.split.seed)
    encoded, encoder, profile = (scratch / name for name in ("encoded", "encoder", "profile"))
    write_encoded_splits(
        rows, scratch / "split", recipe.preprocess, encoded, encoder, profile, model_directory
    )
    trained_directories = []
    for index, variant in enumerate([each.variant for each in evaluated.members] or [evaluated]):
        is_network = variant.spec.reads_setting("train.warm_start")
        settings = {"explain.rows": 0, "tune.trials": 0} | (
            CONTINUATION_SETTINGS if is_network else {}
        )
        scores, weights = scratch / f"scores-{index}", scratch / f"weights-{index}"
        outcome = write_trained_model(
            encoded,
            variant.replace_settings(settings),
            weights,
            scores,
            row_mask=is_held_out if is_network else None,
        )
        if isinstance(outcome, VariantFailure):
            raise TrainingError(f"{variant.name}: {outcome.error}")
        trained_directories.append((scores, weights))
    if evaluated.members:
        scores, weights = scratch / "scores", scratch / "weights"
        write_ensemble(evaluated, trained_directories, weights, scores)

    table = read_part(scores / PREDICTIONS_FILE)
    validation = table.filter(pc.equal(table[SPLIT], "val"))
    logit_rows = build_scored_rows(validation, validation[LOGIT].to_numpy())

    def fit_calibrator(table: pa.Table) -> Calibrator:
        rows = build_scored_rows(table, table[LOGIT].to_numpy())
        return Calibrator.fit(rows) if recipe.evaluate.calibrate else Calibrator()

    calibrator = fit_calibrator(validation)
    labels = recipe.columns.auxiliary_labels
    calibrators = {name: fit_calibrator(select_label(validation, name)) for name in labels}
    scored_rows = logit_rows._replace(scores=calibrator.compute_probabilities(logit_rows.scores))
    threshold = RocCurve.from_scores(scored_rows).find_youden_threshold()
    # The evaluated variant keeps the name, in which the settings of a grid appear.
    members = read_summary(scores, TrainedClassifier).variant.members
    variant = evaluated.model_copy(update={"members": members, "is_refit": True})
    return build_model_package(variant, calibrator, threshold, calibrators, encoder), weights


def _write_refit_split(
    rows: Path, splits: Path, output_directory: Path, seed: int
) -> NDArray[np.bool_]:
    """Write a split in which most held-out rows train. Return which training rows those are."""
    table, labels = read_columns(splits), read_array(rows, LABEL)
    old_codes = table[SPLIT].to_numpy()
    held_out = np.flatnonzero(old_codes > 0)
    size = min(round(VALIDATION_FRACTION * len(held_out)), MAX_VALIDATION_ROWS)
    validation = held_out[select_stratified_rows(labels[held_out], size, seed)]
    if (
        class_size := np.bincount(labels[validation], minlength=2).min()
    ) < MIN_VALIDATION_CLASS_SIZE:
        raise TrainingError(
            f"its validation rows would have {class_size} of one class, and "
            f"{MIN_VALIDATION_CLASS_SIZE} are required"
        )
    for name in read_summary(splits, SplitSummary).columns.auxiliary_labels:
        if not np.ptp(read_array(rows, get_label_column(name))[validation[1:]]):
            raise TrainingError(f"its validation rows would have one class of {name}")
    codes = np.where(old_codes == EXCLUDED, EXCLUDED, 0).astype(np.int8)
    codes[validation] = SPLITS.index("val")
    codes[validation[0]] = SPLITS.index("test")  # No split may be empty. This one is not used.
    counts = {
        name: LabelCounts.from_labels(labels[codes == code]) for code, name in enumerate(SPLITS)
    }
    with create_atomic_directory(output_directory) as directory:
        write_part(
            directory, 0, table.set_column(table.column_names.index(SPLIT), SPLIT, pa.array(codes))
        )
        summary = read_summary(splits, SplitSummary)
        write_manifest(directory, summary.model_copy(update={"counts": counts}))
    is_held_out: NDArray[np.bool_] = old_codes[codes == 0] > 0
    return is_held_out
