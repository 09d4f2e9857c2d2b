"""Compare saved click models on the same labelled rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array, FloatArray
from ctrflow.artifacts.run_directory import SEGMENT_RESULTS_FILE
from ctrflow.data.groups import encode_groups
from ctrflow.data.schema import (
    GROUP,
    LABEL,
    PROBABILITY,
    ROW,
    TIME,
    WEIGHT,
    get_label_column,
    get_probability_column,
)
from ctrflow.errors import InputError
from ctrflow.metrics.classification import BinaryMetrics, RocCurve, ScoredRows
from ctrflow.metrics.click_metrics import ClickMetrics
from ctrflow.metrics.influences import compare_with_constant, compute_influences
from ctrflow.metrics.intervals import MetricSamples, estimate_metric
from ctrflow.results.model_comparison import ModelComparison, ModelMeasurement, Record
from ctrflow.tasks.classification.evaluation import build_scored_rows
from ctrflow.tasks.classification.labelled_scoring import (
    SEEN,
    LabelledScores,
    score_labelled_rows,
)
from ctrflow.tasks.classification.predictor import ClickPredictor
from ctrflow.tasks.classification.records import PRIMARY_METRIC, LabelMetrics
from ctrflow.tasks.classification.segment_metrics import measure_segments
from ctrflow.tasks.classification.segments import collect_segments, describe_dates, parse_days
from ctrflow.tasks.comparison import EvaluationData, LoadedModel, describe_unknown_overlap

DRIFT_FILE = "drift.csv"
LARGE_DRIFT = 0.25
"""The conventional bound on the population stability index."""
REPORT_METRICS = {"ece": "ECE", "precision": "Precision", "recall": "Recall"}


@dataclass(frozen=True, kw_only=True)
class ClickComparison(ModelComparison):
    click_count: int
    auxiliary: Mapping[str, Mapping[str, LabelMetrics]]
    """By variant name and auxiliary label."""

    @property
    def auxiliary_labels(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.auxiliary.values())))


def compare_models(
    loaded_models: Mapping[str, LoadedModel[ClickPredictor]], data: EvaluationData
) -> ClickComparison:
    """Use the rows that no model was trained on, with the first model's groups and weights."""
    models = {name: model.predictor for name, model in loaded_models.items()}
    with data.open_table() as read_batches:
        scores = {
            name: score_labelled_rows(model, read_batches, data.encoding)
            for name, model in models.items()
        }
    columns = next(iter(models.values())).columns
    mask, notes = _select_shared_rows(scores)
    rows = next(iter(scores.values())).rows.filter(mask)
    if not _has_both_classes(rows):
        raise InputError("; ".join([*notes, f"the {len(rows):,} rows to evaluate lack a class"]))
    for stored_name, name in ((WEIGHT, columns.weight), (GROUP, columns.group)):
        if name and stored_name not in rows.column_names:
            notes.append(f"the data has no column {name}, so the metrics use no {stored_name}s")
    groups = encode_groups(rows[GROUP]) if GROUP in rows.column_names else None
    days = parse_days(rows[TIME], columns) if TIME in rows.column_names else None

    segments: list[Record] = []
    measurements, auxiliary = {}, {}
    for name, model in models.items():
        model_rows = scores[name].rows.filter(mask)
        scored = build_scored_rows(rows, model_rows[PROBABILITY].to_numpy())
        auxiliary[name] = _measure_auxiliary_labels(model, model_rows, rows, groups, notes)
        output_columns = [ROW, LABEL, PROBABILITY]
        auxiliary_metrics: dict[str, float] = {}
        for label, label_metrics in auxiliary[name].items():
            output_columns += [get_label_column(label), get_probability_column(label)]
            auxiliary_metrics |= label_metrics.flatten_auxiliary(label)
        measurement = measure_classifier(model, scored, groups, model_rows.select(output_columns))
        measurements[name] = measurement._replace(
            metrics={**measurement.metrics, **auxiliary_metrics}
        )
        is_seen = None
        if SEEN in model_rows.column_names and model.columns.group == columns.group:
            is_seen = model_rows[SEEN].to_numpy()
        breakdowns = collect_segments(rows, columns, days, is_seen)
        segments += measure_segments(name, scored, groups, breakdowns)
    drift = [{"variant": name, **record} for name in models for record in scores[name].drift]
    drifted_fields = (record["field"] for record in drift if record.get("psi", 0) > LARGE_DRIFT)
    dates = "" if days is None else describe_dates(days)
    return ClickComparison(
        measurements=measurements,
        row_count=len(rows),
        description=f"{len(rows):,} rows{f' of {dates}' if dates else ''}",
        notes=list(dict.fromkeys(notes)),
        dates=dates,
        terminal_metrics={"calibration_ratio": "calibration ratio"},
        report_metrics=REPORT_METRICS,
        tables={SEGMENT_RESULTS_FILE: segments, DRIFT_FILE: drift},
        drifted_fields=list(dict.fromkeys(drifted_fields)),
        template_path=Path(__file__).with_name("report") / "templates/evaluation.html",
        click_count=int(np.count_nonzero(rows[LABEL])),
        auxiliary=auxiliary,
    )


def measure_classifier(
    model: ClickPredictor, scored: ScoredRows, groups: Array | None, predictions: pa.Table
) -> ModelMeasurement:
    """Use the model's saved threshold. `scored` has its calibrated probabilities."""
    roc = RocCurve.from_scores(scored)
    (binary_metrics, intervals, click_metrics), influences = _measure_label(
        scored, roc, groups, model.threshold
    )
    metrics = binary_metrics.model_dump() | click_metrics.model_dump(exclude_none=True)
    return ModelMeasurement(
        model=model.model_name,
        metrics=metrics,
        intervals=intervals,
        constant_difference=compare_with_constant(scored, roc, intervals[PRIMARY_METRIC]),
        samples={key: MetricSamples([metrics[key]], x) for key, x in influences.items()},
        predictions=predictions,
    )


def _measure_label(
    scored: ScoredRows, roc: RocCurve, groups: Array | None, threshold: float
) -> tuple[LabelMetrics, dict[str, FloatArray]]:
    """Return the metrics, and each group's influence on those with an interval."""
    metrics = BinaryMetrics.from_scores(scored, roc, threshold)
    influences = compute_influences(scored, roc, groups)
    intervals = {
        key: estimate_metric(key, getattr(metrics, key), influence)
        for key, influence in influences.items()
    }
    click_metrics = ClickMetrics.from_scores(scored, roc, groups)
    return LabelMetrics(metrics, intervals, click_metrics), influences


def _measure_auxiliary_labels(
    model: ClickPredictor,
    model_rows: pa.Table,
    shared_rows: pa.Table,
    groups: Array | None,
    notes: list[str],
) -> dict[str, LabelMetrics]:
    """Use the weights of `shared_rows`. Append to `notes` why a label has no metrics."""
    metrics_by_label = {}
    for label in model.columns.auxiliary_labels:
        if (column := get_label_column(label)) not in model_rows.column_names:
            notes.append(f"the auxiliary label {label} has no metrics: the data lacks its column")
            continue
        rows = shared_rows.drop_columns(LABEL).append_column(LABEL, model_rows[column])
        if not _has_both_classes(rows):
            notes.append(f"the auxiliary label {label} has no metrics: it has a single class")
            continue
        scored = build_scored_rows(rows, model_rows[get_probability_column(label)].to_numpy())
        roc = RocCurve.from_scores(scored)
        # No reported metric of an auxiliary label depends on the threshold.
        metrics_by_label[label], _ = _measure_label(scored, roc, groups, model.threshold)
    return metrics_by_label


def _has_both_classes(rows: pa.Table) -> bool:
    """Whether each value of LABEL has a positive total weight."""
    weights = rows[WEIGHT] if WEIGHT in rows.column_names else None
    return bool(np.bincount(rows[LABEL], weights, minlength=2).all())


def _select_shared_rows(scores: Mapping[str, LabelledScores]) -> tuple[pa.Array, list[str]]:
    """Return a mask of the rows that are new to every model, and notes on that selection."""
    first_name, first = next(iter(scores.items()))
    mask, notes = np.ones(len(first.rows), bool), []
    for name, (rows, is_new, _) in scores.items():
        if not rows.select([ROW, LABEL]).equals(first.rows.select([ROW, LABEL])):
            raise InputError(f"{first_name} and {name} read different labels from the data")
        if is_new is None:
            notes.append(describe_unknown_overlap(name, "rows"))
        elif not is_new.all():
            mask &= is_new
            notes.append(
                f"the data has training rows of {name}, so only {np.count_nonzero(is_new):,} of "
                f"{len(rows):,} rows are known to be new to it, and the others are excluded"
            )
    return pa.array(mask), notes
