"""Ranking and rating prediction: what each contributes to the steps. Imports no PyTorch."""

from typing import Any

from ctrflow.tasks.recommendation.objectives.base import Objective
from ctrflow.tasks.recommendation.objectives.ranking import RankingObjective
from ctrflow.tasks.recommendation.objectives.rating import RatingObjective


def get_objective(is_rating_task: bool) -> Objective[Any]:
    """Return the objective that a step's config or a catalogue records."""
    return RatingObjective() if is_rating_task else RankingObjective()
