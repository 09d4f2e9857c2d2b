"""Compare saved recommenders: on new data, or with the registry's champion on a run's events."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ctrflow.results.model_comparison import ModelComparison
from ctrflow.results.release import GateDecision
from ctrflow.tasks.comparison import EvaluationData, GateInputs, LoadedModel, decide_from_models
from ctrflow.tasks.recommendation.comparison_events import (
    ComparisonEvents,
    read_new_events,
    read_sample_events,
)
from ctrflow.tasks.recommendation.fitted_events import FITTED_EVENTS_FILE
from ctrflow.tasks.recommendation.ranking_comparison import compare_rankers
from ctrflow.tasks.recommendation.rating_comparison import compare_raters


def compare_models(models: Mapping[str, LoadedModel[Any]], data: EvaluationData) -> ModelComparison:
    cards = {name: model.predictor.card for name, model in models.items()}
    return _compare_on_events(models, read_new_events(cards, data))


def compare_with_champion(
    load_predictor: Callable[[Path], Any], inputs: GateInputs
) -> GateDecision:
    """Use the run's events that neither model was fitted on, which are of its test split."""
    events = read_sample_events(inputs.rows_directory)
    return decide_from_models(
        inputs,
        load_predictor,
        FITTED_EVENTS_FILE,
        lambda models: _compare_on_events(models, events),
    )


def _compare_on_events(
    models: Mapping[str, LoadedModel[Any]], events: ComparisonEvents
) -> ModelComparison:
    if next(iter(models.values())).predictor.card.is_rating_task:
        return compare_raters(models, events)
    return compare_rankers(models, events)
