"""Compare saved skill rankers: on new data, or with the registry's champion on a run's postings."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ctrflow.arrays import FloatArray
from ctrflow.data.schema import LABEL, PROBABILITY
from ctrflow.errors import InputError
from ctrflow.metrics.classification import ScoredRows
from ctrflow.metrics.intervals import MetricSamples
from ctrflow.results.model_comparison import ModelComparison, ModelMeasurement
from ctrflow.results.release import GateDecision
from ctrflow.tasks.classification.model_comparison import measure_classifier
from ctrflow.tasks.classification.records import PRIMARY_METRIC
from ctrflow.tasks.comparison import (
    EvaluationData,
    GateInputs,
    LoadedModel,
    build_shortage_error,
    decide_from_models,
    select_unfitted_rows,
)
from ctrflow.tasks.skills.comparison_labels import LabelledSkills, read_new_skills, read_test_skills
from ctrflow.tasks.skills.evaluation import NDCG, PRECISION_CUTOFFS, estimate_posting_metrics
from ctrflow.tasks.skills.fitted_postings import FITTED_POSTINGS_FILE, find_fitted_postings
from ctrflow.tasks.skills.predictor import SkillPredictor
from ctrflow.tasks.skills.readers import POSTING
from ctrflow.tasks.skills.tagger import SKILL

PROTOCOL = "Each model has its saved calibrator. Confidence intervals are clustered by posting."
REPORT_METRICS = {f"precision_at_{k}": f"Precision@{k}" for k in PRECISION_CUTOFFS}

type Models = Mapping[str, LoadedModel[SkillPredictor]]


def compare_models(models: Models, data: EvaluationData) -> ModelComparison:
    return _compare_on_skills(models, read_new_skills(models, data))


def compare_with_champion(inputs: GateInputs) -> GateDecision:
    """Use the run's test postings that the champion was not fitted on."""
    rows = read_test_skills(inputs.rows_directory, inputs.splits_directory)
    return decide_from_models(
        inputs,
        SkillPredictor,
        FITTED_POSTINGS_FILE,
        lambda models: _compare_on_skills(models, rows),
    )


def _compare_on_skills(models: Models, rows: LabelledSkills) -> ModelComparison:
    """Use the skills that are candidates of every model, in postings that none was fitted on."""
    if not len(rows.labels):
        raise InputError("no label matches a posting's id and a listed skill that it mentions")
    fitted_masks = {}
    for name, (model, directory) in models.items():
        if absent := [key for key in model.columns.names if key not in rows.postings.column_names]:
            raise InputError(f"the postings have no column {absent[0]}")
        fitted_masks[name] = find_fitted_postings(directory, rows.postings, model.columns)
    is_new, notes = select_unfitted_rows(fitted_masks, len(rows.postings), "labelled postings")
    if not is_new.any():
        raise build_shortage_error(notes, "no labelled posting is new")
    rows = rows.select_rows(is_new[rows.posting_indices])

    scores = {
        name: model.score_skills(rows.postings, rows.posting_indices, rows.skill_names)
        for name, (model, _) in models.items()
    }
    is_shared = ~np.isnan(np.stack(list(scores.values())).sum(0))
    if not is_shared.all():
        notes.append(
            f"{np.count_nonzero(~is_shared):,} of {len(is_shared):,} labelled skills are not "
            "candidates of every model, and are not scored"
        )
    rows = rows.select_rows(is_shared)
    description = f"{len(rows.labels):,} skills of {len(rows.postings):,} postings"
    if len(rows.postings) < 2 or not np.bincount(rows.labels, minlength=2).all():
        raise build_shortage_error(
            notes, f"{description} remain; 2 postings and both classes are required"
        )
    return ModelComparison(
        measurements={
            name: _measure_ranker(model, rows, scores[name][is_shared])
            for name, (model, _) in models.items()
        },
        row_count=len(rows.labels),
        description=description,
        notes=notes,
        protocol=PROTOCOL,
        report_metrics=REPORT_METRICS | {"logloss": "Log loss"},
    )


def _measure_ranker(
    model: SkillPredictor, rows: LabelledSkills, scores: FloatArray
) -> ModelMeasurement:
    posting_ids = rows.postings[model.columns.posting].take(rows.posting_indices)
    predictions = pa.table(
        {POSTING: posting_ids, SKILL: rows.skill_names, LABEL: rows.labels, PROBABILITY: scores}
    )
    scored = ScoredRows(rows.labels, scores, None)
    measurement = measure_classifier(model.classifier, scored, rows.posting_indices, predictions)
    estimates, influences = estimate_posting_metrics(rows.posting_indices, rows.labels, scores)
    return measurement._replace(
        intervals={**measurement.intervals, **estimates},
        samples={
            PRIMARY_METRIC: measurement.samples[PRIMARY_METRIC],
            NDCG: MetricSamples([estimates[NDCG].value], influences[NDCG]),
        },
    )
