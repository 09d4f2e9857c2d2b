"""The evaluate step: compute a variant's metrics, in which every user has the same weight."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.arrays import FloatArray
from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io.partitions import read_column, read_part
from ctrflow.data.schema import SPLIT
from ctrflow.metrics.intervals import MetricSamples
from ctrflow.results.evaluation_output import EvaluationOutput
from ctrflow.results.model_comparison import ModelMeasurement
from ctrflow.results.records import PREDICTIONS_FILE
from ctrflow.tasks.recommendation.config import EventColumns, Variant
from ctrflow.tasks.recommendation.export import build_model_package
from ctrflow.tasks.recommendation.ids import format_item_ids
from ctrflow.tasks.recommendation.objectives import get_objective
from ctrflow.tasks.recommendation.records import Evaluation, ModelCard, Result, TrainedRecommender
from ctrflow.tasks.recommendation.schema import (
    CANDIDATE_COUNT,
    CONSTANT,
    ITEM,
    ITEMS,
    MEAN_ITEM_POPULARITY,
    TARGET_TYPES,
    TARGETS,
)

INTERNAL_COLUMNS = (TARGET_TYPES, MEAN_ITEM_POPULARITY, CANDIDATE_COUNT, CONSTANT)


def evaluate_scores(
    scores_directory: Path, encoder_directory: Path, variant: Variant
) -> EvaluationOutput[Result]:
    """`variant` replaces that of the train step, which may lack the `evaluate` settings."""
    trained = read_summary(scores_directory, TrainedRecommender)
    predictions = read_part(scores_directory / PREDICTIONS_FILE)
    catalogue = trained.catalogue
    objective = get_objective(catalogue.is_rating_task)
    val, test = (predictions.filter(pc.field(SPLIT) == split) for split in ("val", "test"))
    evaluation, influences = objective.evaluate(val, test, catalogue)
    fields = dict(trained) | {"variant": variant}
    result = Result(**fields, evaluation=evaluation)
    item_ids = read_column(encoder_directory / ITEMS, ITEM).combine_chunks()
    signature = objective.build_signature(catalogue.columns)
    return EvaluationOutput(
        result,
        result.to_variant_result(),
        _format_predictions(predictions, item_ids, catalogue.columns),
        influences,
        build_model_package(result, objective.predictor_type, signature, encoder_directory),
    )


def build_measurement(
    card: ModelCard,
    evaluation: Evaluation,
    influences: Mapping[str, FloatArray],
    predictions: pa.Table,
    item_ids: pa.Array,
) -> ModelMeasurement:
    """Describe a saved model's result on the events of a comparison."""
    formatted = _format_predictions(predictions, item_ids, card.columns)
    return ModelMeasurement(
        model=card.variant.model,
        metrics=evaluation.metrics,
        intervals=evaluation.intervals,
        constant_difference=evaluation.constant_difference,
        samples={
            name: MetricSamples([evaluation.intervals[name].value], influences[name])
            for name in (evaluation.primary_metric, evaluation.secondary_metric)
        },
        predictions=formatted.select([name for name in formatted.column_names if name != SPLIT]),
    )


def _format_predictions(
    predictions: pa.Table, stored_ids: pa.Array, columns: EventColumns
) -> pa.Table:
    """Drop INTERNAL_COLUMNS, and replace item indices with item ids."""
    item_ids, arrays = format_item_ids(stored_ids, columns), {}
    for name in predictions.column_names:
        if name in INTERNAL_COLUMNS:
            continue
        array = predictions[name].combine_chunks()
        if name in (ITEMS, TARGETS):
            array = pa.ListArray.from_arrays(array.offsets, item_ids.take(array.values))
        elif name == ITEM:
            array = item_ids.take(array)
        arrays[name] = array
    return pa.table(arrays)
