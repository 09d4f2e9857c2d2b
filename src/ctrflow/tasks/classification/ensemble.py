"""The ensemble step: blend trained variants from their saved logits. Does not import PyTorch."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from ctrflow.arrays import FloatArray
from ctrflow.artifacts.manifest import create_atomic_directory, read_summary, write_manifest
from ctrflow.data.io.partitions import read_part
from ctrflow.data.row_selection import select_stratified_rows
from ctrflow.data.schema import GROUP, LABEL, LOGIT, SPLIT, get_logit_column
from ctrflow.metrics.calibration import Calibrator
from ctrflow.metrics.classification import RocCurve, ScoredRows, sigmoid
from ctrflow.metrics.influences import compute_influences
from ctrflow.progress import report_progress
from ctrflow.results.records import PREDICTIONS_FILE, WEIGHTS_FILE, TrainingSummary
from ctrflow.tasks.classification.blending import (
    FOLD_COUNT,
    assign_folds,
    blend_logits,
    select_weights,
)
from ctrflow.tasks.classification.config import Member, Variant
from ctrflow.tasks.classification.evaluation import build_scored_rows
from ctrflow.tasks.classification.records import CrossValidation, TrainedClassifier

MAX_SELECTION_ROWS = 200_000
MIN_AUROC_MARGIN = 1e-4
"""Keeps an ensemble of one variant behind that variant, whatever the rounding."""


class Candidate(NamedTuple):
    """A trained variant, and the Platt scaling of its logits."""

    record: TrainedClassifier
    scores_directory: Path
    weights_directory: Path
    scale: float = 1.0
    offset: float = 0.0

    def read_logits(self) -> FloatArray:
        """Return the scaled logits of the validation rows, followed by those of the test rows."""
        return self.scale * self.read_column(LOGIT) + self.offset

    def read_column(self, name: str) -> FloatArray:
        return np.asarray(read_part(self.scores_directory / PREDICTIONS_FILE, [name])[name], float)


def write_ensemble(
    variant: Variant,
    trained_directories: Sequence[tuple[Path, Path]],
    weights_directory: Path,
    scores_directory: Path,
) -> None:
    """Write the outputs of a train step for the blend of `trained_directories`.

    Those are the (scores, weights) directories of successful variants, in any order.
    """
    start_time = time.perf_counter()
    report_progress("selecting weights")
    table = read_part(trained_directories[0][0] / PREDICTIONS_FILE)
    validation = table.filter(pc.equal(table[SPLIT], "val"))
    candidates = sorted(
        (_read_candidate(*directories, validation) for directories in trained_directories),
        key=lambda candidate: candidate.record.variant.name,
    )
    weights, out_of_fold_logits = _select_and_cross_validate(
        candidates, validation, variant.train.seed
    )
    selected = [pair for pair in zip(candidates, weights.tolist(), strict=True) if pair[1]]
    selected.sort(key=lambda pair: -pair[1])
    logits = blend_logits((candidate.read_logits(), weight) for candidate, weight in selected)

    members = tuple(
        Member(variant=each.record.variant, weight=weight, scale=each.scale, offset=each.offset)
        for each, weight in selected
    )
    summaries = [candidate.record.training for candidate, _ in selected]
    record = TrainedClassifier(
        variant=variant.model_copy(update={"members": members}),
        training=_sum_training(summaries, members, time.perf_counter() - start_time),
        explanation=None,
        cross_validation=_measure_out_of_fold(out_of_fold_logits, candidates, validation),
    )
    with create_atomic_directory(weights_directory) as directory:
        state = {
            f"members.{index}.{name}": values
            for index, (candidate, _) in enumerate(selected)
            for name, values in load_file(candidate.weights_directory / WEIGHTS_FILE).items()
        }
        save_file(state, directory / WEIGHTS_FILE)
        write_manifest(directory, record)
    with create_atomic_directory(scores_directory) as directory:
        table = table.drop_columns(LOGIT).append_column(LOGIT, [logits.astype(np.float32)])
        for name in table.column_names:
            if name.startswith(get_logit_column("")):
                logits = blend_logits((each.read_column(name), w) for each, w in selected)
                index = table.column_names.index(name)
                table = table.set_column(index, name, [logits.astype(np.float32)])
        pq.write_table(table, directory / PREDICTIONS_FILE, use_dictionary=[SPLIT])
        write_manifest(directory, record)


def _read_candidate(scores: Path, weights: Path, validation: pa.Table) -> Candidate:
    """Calibrate each variant first, because an overconfident one would get too small a weight."""
    candidate = Candidate(read_summary(scores, TrainedClassifier), scores, weights)
    rows = build_scored_rows(validation, candidate.read_logits()[: len(validation)])
    calibrator = Calibrator.fit(rows, max_segment_count=1)
    scale = float(np.diff(calibrator.values)[0] / np.diff(calibrator.knots)[0])
    return candidate._replace(
        scale=scale, offset=calibrator.values[0] - scale * calibrator.knots[0]
    )


def _select_and_cross_validate(
    candidates: Sequence[Candidate], validation: pa.Table, seed: int
) -> tuple[FloatArray, FloatArray]:
    """Return the weights, and each validation row's logit under the weights of the other folds."""
    labels, row_count = validation[LABEL].to_numpy(), len(validation)
    sample = np.flatnonzero(select_stratified_rows(labels, MAX_SELECTION_ROWS, seed))
    signs = 2 * labels[sample] - 1
    likelihoods = np.array(
        [sigmoid(signs * candidate.read_logits()[sample]) for candidate in candidates], np.float32
    )
    row_weights = build_scored_rows(validation, np.zeros(row_count)).get_weights()[sample]
    folds = assign_folds(labels, _get_groups(validation), seed)
    fold_weights = np.array(
        [
            select_weights(likelihoods[:, mask], row_weights[mask])
            for mask in (folds[sample] != fold for fold in range(FOLD_COUNT))
        ]
    )
    out_of_fold_logits = blend_logits(
        (candidate.read_logits()[:row_count], weights[folds])
        for candidate, weights in zip(candidates, fold_weights.T, strict=True)
        if weights.any()
    )
    return select_weights(likelihoods, row_weights), out_of_fold_logits


def _measure_out_of_fold(
    logits: FloatArray, candidates: Sequence[Candidate], validation: pa.Table
) -> CrossValidation:
    def score_rows(values: FloatArray) -> ScoredRows:
        return build_scored_rows(validation, sigmoid(values[: len(validation)]))

    def compute_auroc(rows: ScoredRows) -> float:
        return RocCurve.from_scores(rows).compute_area()

    rows = score_rows(logits)
    best_rows = max((score_rows(each.read_logits()) for each in candidates), key=compute_auroc)
    influence, best_influence = (
        compute_influences(each, RocCurve.from_scores(each), _get_groups(validation))["auroc"]
        for each in (rows, best_rows)
    )
    standard_error = float(np.sqrt(np.square(influence - best_influence).sum()))
    return CrossValidation(
        auroc=compute_auroc(rows),
        logloss=rows.compute_log_loss(),
        auroc_margin=max(standard_error, MIN_AUROC_MARGIN),
    )


def _get_groups(table: pa.Table) -> NDArray[np.int64] | None:
    return table[GROUP].to_numpy() if GROUP in table.column_names else None


def _sum_training(
    summaries: Sequence[TrainingSummary], members: Sequence[Member], selection_seconds: float
) -> TrainingSummary:
    """An ensemble costs as much as its members together."""
    return TrainingSummary(
        history=[],
        parameter_count=sum(summary.parameter_count for summary in summaries),
        train_rows=max(summary.train_rows for summary in summaries),
        train_seconds=selection_seconds + sum(summary.train_seconds for summary in summaries),
        resolved_hyperparameters={
            "torch": summaries[0].resolved_hyperparameters["torch"],
            "members": " + ".join(f"{each.weight:.2f} {each.variant.name}" for each in members),
        },
    )
