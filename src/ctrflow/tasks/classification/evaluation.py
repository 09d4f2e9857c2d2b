"""The evaluate step: fit the calibrator and threshold on validation rows, and measure test rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.arrays import FloatArray
from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io.partitions import read_part
from ctrflow.data.schema import (
    GROUP,
    LABEL,
    LOGIT,
    PROBABILITY,
    SPLIT,
    WEIGHT,
    get_label_column,
    get_logit_column,
    get_probability_column,
)
from ctrflow.metrics.calibration import Calibrator
from ctrflow.metrics.classification import (
    BinaryMetrics,
    ReliabilityBins,
    RocCurve,
    ScoredRows,
    assign_equal_mass_bins,
    assign_equal_width_bins,
    sigmoid,
)
from ctrflow.metrics.click_metrics import ClickMetrics
from ctrflow.metrics.influences import compare_with_constant, compute_influences
from ctrflow.metrics.intervals import estimate_metric
from ctrflow.results.evaluation_output import EvaluationOutput
from ctrflow.results.records import PREDICTIONS_FILE
from ctrflow.tasks.classification.config import EvaluateConfig, Variant
from ctrflow.tasks.classification.export import build_model_package
from ctrflow.tasks.classification.preprocessing import EncoderCard
from ctrflow.tasks.classification.records import (
    SCORE_BIN_COUNT,
    Curves,
    EvaluatedClassifier,
    Evaluation,
    ReliabilityDiagram,
    TrainedClassifier,
)

ROC_POINT_COUNT = 150


def evaluate_scores(
    scores_directory: Path, encoder_directory: Path, variant: Variant | None = None
) -> EvaluationOutput[EvaluatedClassifier]:
    """Evaluate the logits that the train step wrote to `scores_directory`.

    `variant` has the `evaluate` settings, as the train step records only their defaults.
    """
    trained = read_summary(scores_directory, TrainedClassifier)
    variant = trained.variant.model_copy(update={"evaluate": (variant or trained.variant).evaluate})
    logit_table = read_part(scores_directory / PREDICTIONS_FILE)
    evaluation, influences = evaluate_logits(logit_table, variant.evaluate)
    auxiliary = {
        name: evaluate_logits(select_label(logit_table, name), variant.evaluate)[0]
        for name in read_summary(encoder_directory, EncoderCard).fields.auxiliary_labels
    }
    result = EvaluatedClassifier(
        **dict(trained) | {"variant": variant}, evaluation=evaluation, auxiliary=auxiliary
    )
    calibrator = evaluation.calibrator or Calibrator()
    calibrators = {name: each.calibrator or Calibrator() for name, each in auxiliary.items()}
    probabilities = calibrator.compute_probabilities(logit_table[LOGIT].to_numpy())
    predictions = logit_table.drop_columns(LOGIT).add_column(3, PROBABILITY, [probabilities])
    for name, each in calibrators.items():
        column = get_logit_column(name)
        probabilities = each.compute_probabilities(logit_table[column].to_numpy())
        predictions = predictions.drop_columns(column).append_column(
            get_probability_column(name), [probabilities]
        )
    return EvaluationOutput(
        result=result,
        variant_result=result.to_variant_result(),
        predictions=predictions,
        influences=influences,
        package=build_model_package(
            variant, calibrator, evaluation.test.threshold, calibrators, encoder_directory
        ),
    )


def select_label(table: pa.Table, name: str) -> pa.Table:
    """Return a table of logits in which the auxiliary label `name` replaces the main label."""
    new_names = {get_label_column(name): LABEL, get_logit_column(name): LOGIT}
    return table.drop_columns([LABEL, LOGIT]).rename_columns(new_names)


def evaluate_logits(
    table: pa.Table, config: EvaluateConfig
) -> tuple[Evaluation, dict[str, FloatArray]]:
    """Return the metrics of a table of logits, and the test rows' influences on them."""
    val_table = table.filter(pc.equal(table[SPLIT], "val"))
    test_table = table.filter(pc.equal(table[SPLIT], "test"))
    val_logits, test_logits = val_table[LOGIT].to_numpy(), test_table[LOGIT].to_numpy()
    calibrator = None
    if config.calibrate:
        calibrator = Calibrator.fit(build_scored_rows(val_table, val_logits))
    compute_probabilities = (calibrator or Calibrator()).compute_probabilities
    val_rows = build_scored_rows(val_table, compute_probabilities(val_logits))
    test_rows = build_scored_rows(test_table, compute_probabilities(test_logits))
    raw_test_rows = test_rows._replace(scores=sigmoid(test_logits))

    val_roc, test_roc = RocCurve.from_scores(val_rows), RocCurve.from_scores(test_rows)
    threshold = val_roc.find_youden_threshold()
    test_metrics = BinaryMetrics.from_scores(test_rows, test_roc, threshold)
    groups = test_table[GROUP].to_numpy() if GROUP in table.schema.names else None
    influences = compute_influences(test_rows, test_roc, groups)
    intervals = {
        metric: estimate_metric(metric, getattr(test_metrics, metric), influence)
        for metric, influence in influences.items()
    }
    evaluation = Evaluation(
        calibrator=calibrator,
        val=BinaryMetrics.from_scores(val_rows, val_roc, threshold),
        test=test_metrics,
        click_metrics=ClickMetrics.from_scores(test_rows, test_roc, groups),
        intervals=intervals,
        constant_difference=compare_with_constant(test_rows, test_roc, intervals["auroc"]),
        raw_logloss=raw_test_rows.compute_log_loss(),
        curves=_compute_curves(test_rows, test_roc, raw_test_rows),
    )
    return evaluation, influences


def build_scored_rows(table: pa.Table, scores: FloatArray) -> ScoredRows:
    """Pair `scores` with the labels of `table`, and with its weights if it has any."""
    weights = table[WEIGHT].to_numpy().astype(float) if WEIGHT in table.schema.names else None
    return ScoredRows(table[LABEL].to_numpy(), scores, weights)


def _compute_curves(rows: ScoredRows, roc: RocCurve, raw_rows: ScoredRows) -> Curves:
    false_positive_rates, true_positive_rates = roc.compute_points()
    # Sample the curve at equal steps of its L1 arc length, which runs from 0 to 2.
    arc_lengths = false_positive_rates + true_positive_rates
    point_indices = np.searchsorted(arc_lengths, np.linspace(0, 2, ROC_POINT_COUNT))
    score_bins = (rows.scores * SCORE_BIN_COUNT).astype(np.intp).clip(max=SCORE_BIN_COUNT - 1)
    non_click_weights, click_weights = rows.sum_class_weights(score_bins, SCORE_BIN_COUNT)
    # Calibration is increasing, so raw and calibrated scores have the same quantile bins.
    mass_bins = assign_equal_mass_bins(rows, roc)
    return Curves(
        roc=(
            false_positive_rates[point_indices].round(4).tolist(),
            true_positive_rates[point_indices].round(4).tolist(),
        ),
        roc_thresholds=np.append(1, roc.thresholds)[point_indices].round(6).tolist(),
        equal_mass=ReliabilityDiagram(
            calibrated=ReliabilityBins.from_bins(rows, mass_bins),
            raw=ReliabilityBins.from_bins(raw_rows, mass_bins),
        ),
        equal_width=ReliabilityDiagram(
            calibrated=ReliabilityBins.from_bins(rows, assign_equal_width_bins(rows.scores)),
            raw=ReliabilityBins.from_bins(raw_rows, assign_equal_width_bins(raw_rows.scores)),
        ),
        click_scores=click_weights.tolist(),
        non_click_scores=non_click_weights.tolist(),
    )
