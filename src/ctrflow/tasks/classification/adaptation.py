"""Select a network's `auto` settings by comparing short probes on the validation rows.

The default settings run first, for the number of epochs that a typical click log needs. Most data
converges in that time, and gets no probe. Otherwise the learning curve suggests the alternatives.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from ctrflow.config.training import TrainingPlan
from ctrflow.errors import TrainingError
from ctrflow.tasks.classification.config import WIDE_HIDDEN

ADAPTED_KEYS = ("train.learning_rate", "train.table_l2", "network.hidden")
MIN_PROBE_VALIDATIONS = 4
MIN_LATE_GAIN = 0.01
"""A run is far from convergence if its last quarter removes this fraction of `1 - AUROC`."""
EARLY_PEAK_FRACTION = 1 / 3
"""A run overfits if its best validation is within this fraction of the probe's length."""

Settings = dict[str, Any]
"""By dotted key."""
TrainProbe = Callable[[Settings, int], Sequence[float]]
"""Trains with these settings for at most this many validations, and returns their AUROCs."""


class Alternative(NamedTuple):
    key: str
    values: Sequence[Any]
    """Tried in order, while each is better than the one before."""
    min_gain: float
    """The fraction of `1 - AUROC` that a value must remove."""


def select_settings(
    train_probe: TrainProbe, plan: TrainingPlan, keys: Collection[str], validation_count: int
) -> Settings:
    """Return the values of `keys` that beat `plan` after `validation_count` validations."""
    settings: Settings = {}
    scores = train_probe(settings, validation_count)
    if validation_count < MIN_PROBE_VALIDATIONS:
        return settings
    for key, values, min_gain in _list_alternatives(scores, plan, validation_count):
        for value in values if key in keys else ():
            candidate = settings | {key: value}
            try:  # Successive halving: only a candidate that leads halfway runs to the end.
                for count in (validation_count // 2, validation_count):
                    candidate_scores = train_probe(candidate, count)
                    required_gain = min_gain if count == validation_count else min(min_gain, 0)
                    is_better = _compute_gain(scores[:count], candidate_scores) > required_gain
                    if not is_better:
                        break
            except TrainingError:  # The candidate diverged.
                break
            if not is_better:
                break
            settings, scores = candidate, candidate_scores
    return settings


def _list_alternatives(
    scores: Sequence[float], plan: TrainingPlan, validation_count: int
) -> list[Alternative]:
    def scale_value(value: float, *factors: float) -> list[float]:
        return [float(f"{value * factor:.2g}") for factor in factors]

    if scores.index(max(scores)) + 1 <= EARLY_PEAK_FRACTION * validation_count:
        return [Alternative("train.table_l2", scale_value(plan.table_l2, 4, 16), 0.005)]
    if _compute_gain(scores[: validation_count * 3 // 4], scores) < MIN_LATE_GAIN:
        return []
    return [
        Alternative("train.learning_rate", scale_value(plan.learning_rate, 3), 0.02),
        # Less regularization nearly always leads early in a run, so it has to lead by much.
        Alternative("train.table_l2", scale_value(plan.table_l2, 1 / 4, 1 / 16), 0.1),
        Alternative("network.hidden", [WIDE_HIDDEN], 0.02),
    ]


def _compute_gain(reference_scores: Sequence[float], scores: Sequence[float]) -> float:
    """Return the fraction of the reference's `1 - AUROC` that the best of `scores` removes."""
    return (max(scores) - max(reference_scores)) / max(1 - max(reference_scores), 1e-9)
