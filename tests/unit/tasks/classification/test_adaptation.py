import pytest

from ctrflow.config.training import TrainingPlan
from ctrflow.errors import TrainingError
from ctrflow.tasks.classification.adaptation import ADAPTED_KEYS, select_settings

PLAN = TrainingPlan(
    batch_size=64, max_epochs=100, checks_per_epoch=1, table_l2=1.6e-3, learning_rate=0.004
)
VALIDATION_COUNT = 8
RATE, L2, HIDDEN = ADAPTED_KEYS
IMPROVING = [0.3, 0.25, 0.2, 0.17, 0.15, 0.13, 0.11, 0.1]
"""Like every curve here, `1 - AUROC` at each validation."""
CONVERGED = [0.3, 0.25, 0.24, 0.236, 0.235, 0.2345, 0.2342, 0.234]
OVERFITTING = [0.3, 0.25, 0.26, 0.27, 0.28, 0.29, 0.3]


def select_with_factors(errors, factors, keys=ADAPTED_KEYS):
    """`factors` maps a (key, value) to the factor by which it scales `errors`, or None to diverge.

    Return the selected settings, and the length of the longest probe of each (key, value).
    """
    lengths = {}

    def train_probe(settings, count):
        scale = 1.0
        for item in settings.items():
            if (factor := factors.get(item, 1.1)) is None:
                raise TrainingError("the training loss became NaN")
            scale *= factor
        lengths.update(dict.fromkeys(list(settings.items())[-1:], count))
        return [1 - scale * error for error in errors[:count]]

    return select_settings(train_probe, PLAN, keys, VALIDATION_COUNT), lengths


def test_converged_run_gets_no_probe():
    assert select_with_factors(CONVERGED, {(RATE, 0.012): 0.5}) == ({}, {})


def test_unconverged_run_accumulates_the_alternatives_that_win():
    factors = {(RATE, 0.012): 0.9, (L2, 4e-4): 0.8, (L2, 1e-4): 0.6, (HIDDEN, (256, 128)): 0.9}
    settings, _ = select_with_factors(IMPROVING, factors)
    assert settings == {RATE: 0.012, L2: 1e-4, HIDDEN: (256, 128)}


def test_alternative_that_is_behind_halfway_is_not_trained_further():
    settings, lengths = select_with_factors(IMPROVING, {(L2, 4e-4): 0.8})
    assert settings == {L2: 4e-4}
    assert lengths == {(RATE, 0.012): 4, (L2, 4e-4): 8, (L2, 1e-4): 4, (HIDDEN, (256, 128)): 4}


@pytest.mark.parametrize(("item", "is_selected"), [((RATE, 0.012), True), ((L2, 4e-4), False)])
def test_less_regularization_needs_a_larger_lead(item, is_selected):
    assert bool(select_with_factors(IMPROVING, {item: 0.95})[0]) == is_selected


def test_early_peak_leads_to_more_regularization():
    settings, lengths = select_with_factors(OVERFITTING, {(L2, 6.4e-3): 0.98})
    assert settings == {L2: 6.4e-3}
    assert lengths.keys() == {(L2, 6.4e-3), (L2, 0.026)}


def test_diverging_alternative_is_skipped():
    factors = {(RATE, 0.012): None, (HIDDEN, (256, 128)): 0.9}
    assert select_with_factors(IMPROVING, factors)[0] == {HIDDEN: (256, 128)}


def test_keys_that_the_recipe_sets_are_not_probed():
    _, lengths = select_with_factors(IMPROVING, {(RATE, 0.012): 0.5}, keys=[L2])
    assert lengths.keys() == {(L2, 4e-4)}
