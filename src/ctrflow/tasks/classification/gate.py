"""Compare a run's best variant with the registry's champion, on the run's test rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.artifacts.manifest import read_summary
from ctrflow.config.data import Columns
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.data.io.partitions import list_parts, read_array, read_column, read_part
from ctrflow.data.schema import (
    GROUP,
    LABEL,
    PROBABILITY,
    SPLIT,
    SPLITS,
    TIME,
    get_feature_column,
    get_id_column,
)
from ctrflow.data.splitting import SplitSummary
from ctrflow.errors import InputError
from ctrflow.metrics.classification import RocCurve
from ctrflow.metrics.influences import compute_influences
from ctrflow.metrics.intervals import MetricSamples
from ctrflow.results.release import GateDecision
from ctrflow.tasks.classification.evaluation import build_scored_rows
from ctrflow.tasks.classification.predictor import ClickPredictor
from ctrflow.tasks.classification.training_reference import RowSummary, select_new_rows
from ctrflow.tasks.comparison import GateInputs

MIN_CLASS_SIZE = 10
"""With fewer rows of a class, even a much worse model would not be significantly worse."""
LABEL_KEYS = ("label", "positive", "threshold")


def compare_with_champion(inputs: GateInputs) -> GateDecision:
    """Use the test rows that the champion was not trained on.

    If it cannot tell which those are, all are used, which can only favour the champion.
    """
    rows, splits = inputs.rows_directory, inputs.splits_directory
    if inputs.champion_directory.name != "classifier":
        return GateDecision(decision="undecided", reason="the champion is not a click model")
    champion = ClickPredictor(inputs.champion_directory)
    columns = read_summary(splits, SplitSummary).columns
    if any(getattr(champion.columns, key) != getattr(columns, key) for key in LABEL_KEYS):
        raise InputError("its label is defined differently")
    scores, hashes = _score_test_rows(champion, _read_test_rows(rows, splits, columns))
    predictions = read_part(inputs.predictions_path)
    test = predictions.filter(pc.equal(predictions[SPLIT], "test"))
    if champion.training_reference and champion.training_hashes is not None:
        is_new = select_new_rows(hashes, champion.training_hashes, champion.training_reference)
        if is_new is not None:
            test, scores = test.filter(is_new), scores[is_new]
    if np.bincount(test[LABEL], minlength=2).min() < MIN_CLASS_SIZE:
        reason = (
            f"only {len(test):,} test rows are new to the champion, with under {MIN_CLASS_SIZE} "
            "of a class"
        )
        return GateDecision(decision="undecided", reason=reason, row_count=len(test))

    groups, samples = test[GROUP].to_numpy() if GROUP in test.column_names else None, []
    for probabilities in (test[PROBABILITY].to_numpy(), scores):
        roc = RocCurve.from_scores(scored := build_scored_rows(test, probabilities))
        samples.append(
            MetricSamples([roc.compute_area()], compute_influences(scored, roc, groups)["auroc"])
        )
    description = f"{len(test):,} test rows"
    return GateDecision.from_samples("auroc", samples[0], samples[1], len(test), description)


def _read_test_rows(rows: Path, splits: Path, columns: Columns) -> Iterator[pa.Table]:
    """Yield the features, the time and the champion's inputs, under their names in the data."""
    is_test, end = read_array(splits, SPLIT) == SPLITS.index("test"), 0
    stored_names = {name: get_feature_column(name) for name in columns.features}
    if columns.time:
        stored_names.setdefault(columns.time, TIME)
    for name in columns.champion_inputs:
        if (values := read_column(rows, get_id_column(name))).null_count < len(values):
            stored_names.setdefault(name, get_id_column(name))
    for path in list_parts(rows):
        part = read_part(path, list(stored_names.values()))
        start, end = end, end + len(part)
        yield pa.table({name: part[key] for name, key in stored_names.items()}).filter(
            is_test[start:end]
        )


def _score_test_rows(
    champion: ClickPredictor, tables: Iterator[pa.Table]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability and the hash of each row."""
    selection, scores, hashes = champion.get_column_selection("utf-8", ()), [], []
    for table in tables:
        for batch in read_in_memory(table, selection):
            encoded = champion.encoder.encode(champion.feature_reader.read_features(batch))
            scores.append(champion.score_encoded(encoded, len(batch))[PROBABILITY])
            hashes.append(RowSummary.from_rows(champion.encoder.fields, encoded, len(batch)).hashes)
    return np.concatenate(scores), np.concatenate(hashes)
