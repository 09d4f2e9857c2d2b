"""The evaluate step: the classification metrics, and ranking metrics within each posting."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.arrays import Array, FloatArray, enumerate_within_groups
from ctrflow.data.io.partitions import read_column, read_columns
from ctrflow.data.schema import GROUP, LABEL, PREDICTION, PROBABILITY, ROW, SPLIT
from ctrflow.metrics.estimate import Estimate
from ctrflow.metrics.intervals import estimate_metric
from ctrflow.metrics.ranking import TargetRanks
from ctrflow.results.evaluation_output import EvaluationOutput
from ctrflow.results.model_package import ModelPackage
from ctrflow.results.records import flatten_bounds
from ctrflow.tasks.classification import evaluation as classification_evaluation
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.records import EvaluatedClassifier
from ctrflow.tasks.skills.features import FeatureCard
from ctrflow.tasks.skills.records import (
    PAIRS_DIRECTORY,
    RANK,
    SERVING_DIRECTORY,
    SKILLS_DIRECTORY,
)
from ctrflow.tasks.skills.tagger import SKILL

PRECISION_CUTOFFS = (1, 3, 5)
NDCG = "ndcg_at_5"


def evaluate_scores(
    scores_directory: Path, encoder_directory: Path, variant: Variant
) -> EvaluationOutput[EvaluatedClassifier]:
    output = classification_evaluation.evaluate_scores(
        scores_directory, encoder_directory / SERVING_DIRECTORY, variant
    )
    test_rows = output.predictions.filter(pc.field(SPLIT) == "test")
    _, posting_indices = np.unique(test_rows[GROUP].to_numpy(), return_inverse=True)
    estimates, influences = estimate_posting_metrics(
        posting_indices, test_rows[LABEL].to_numpy(), test_rows[PROBABILITY].to_numpy()
    )
    means = {name: estimate.value for name, estimate in estimates.items()}
    metrics = output.variant_result.metrics | means | flatten_bounds(estimates)
    intervals = {"auroc": output.variant_result.intervals["auroc"], NDCG: estimates[NDCG]}
    pairs = read_columns(encoder_directory / PAIRS_DIRECTORY).take(output.predictions[ROW])
    columns = {name: pairs[name] for name in pairs.column_names}
    columns |= {name: output.predictions[name] for name in (SPLIT, LABEL, PROBABILITY)}
    return EvaluationOutput(
        output.result,
        output.variant_result.model_copy(update={"metrics": metrics, "intervals": intervals}),
        pa.table(columns),
        {**output.influences, **influences},
        _build_model_package(output.package),
    )


def estimate_posting_metrics(
    posting_indices: Array, labels: Array, scores: FloatArray
) -> tuple[dict[str, Estimate], dict[str, FloatArray]]:
    """Return the means of `compute_posting_metrics`, and each posting's influence on them."""
    influences, estimates = {}, {}
    for name, values in compute_posting_metrics(posting_indices, labels, scores).items():
        mean = np.nanmean(values)
        # A posting without a positive skill has a NaN metric, and zero influence.
        influences[name] = np.nan_to_num(values - mean) / np.count_nonzero(~np.isnan(values))
        estimates[name] = estimate_metric(name, float(mean), influences[name])
    return estimates, influences


def compute_posting_metrics(
    posting_indices: Array, labels: Array, scores: FloatArray
) -> dict[str, FloatArray]:
    """Return each posting's Precision@k and NDCG, which are NaN if it has no positive skill.

    Precision@k divides by the posting's skill count if that is less than k.
    """
    order, skill_counts = np.lexsort((-scores, posting_indices)), np.bincount(posting_indices)
    ranks = enumerate_within_groups(posting_indices[order]).astype(float)
    positives = TargetRanks(posting_indices[order], ranks).select_targets(labels[order] == 1)
    ndcg = np.full(len(skill_counts), np.nan)
    ndcg[np.unique(positives.queries)] = positives.compute_metric(NDCG)
    metrics = {}
    for cutoff in PRECISION_CUTOFFS:
        hit_counts = np.bincount(positives.queries, positives.ranks < cutoff, len(skill_counts))
        precision = hit_counts / skill_counts.clip(max=cutoff)
        metrics[f"precision_at_{cutoff}"] = np.where(np.isnan(ndcg), np.nan, precision)
    return metrics | {NDCG: ndcg}


def _build_model_package(classifier_package: ModelPackage) -> ModelPackage:
    """Replace the classifier's signature with one that takes raw postings."""
    directory = classifier_package.encoder_directory
    card = FeatureCard.load(directory)
    columns = card.columns
    first_skill = read_column(directory / SKILLS_DIRECTORY, SKILL)[0].as_py()
    example = dict.fromkeys(columns.names, "")
    example |= {columns.posting: "1", columns.text: f"We need {first_skill}."}
    return replace(
        classifier_package,
        predictor_type="skills",
        required_columns=[columns.posting],
        optional_columns=columns.names[1:],  # MLflow rejects null values in required columns.
        output_types={
            columns.posting: "string",
            RANK: "integer",
            SKILL: "string",
            PROBABILITY: "double",
            PREDICTION: "integer",
        },
        input_example=[example],
        pinned_requirements=["scipy"],
        unpinned_requirements=["sentence-transformers"] if card.text_model else [],
    )
