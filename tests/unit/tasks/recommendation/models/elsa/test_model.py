"""ELSA against its equations on dense matrices."""

import torch
from torch.testing import assert_close

from ctrflow.tasks.recommendation.models.elsa.model import Elsa
from ctrflow.training.examples import Examples
from tests.support.events import create_histories

ITEM_COUNT = 7
ITEM_LISTS = [0, 3, 3, 5], [1, 9, 2], [6], [4, 0, 1, 2]
"""Has a repeated item, a single item, and an item that is not in the training split."""


def test_scores_loss_and_gradient_match_the_equations():
    torch.manual_seed(0)
    histories = create_histories(*ITEM_LISTS)
    model = Elsa(ITEM_COUNT, 3, histories)
    vectors = torch.stack([row / row.norm() for row in model.weight])
    expected_scores, expected_loss = [], 0
    for items in ITEM_LISTS:
        x = torch.tensor([float(item in items) for item in range(ITEM_COUNT)])
        expected_scores.append(scores := x @ vectors @ vectors.T - x)
        expected_loss += (scores / scores.norm() - x / x.norm()).square().sum() / len(ITEM_LISTS)

    assert_close(model.build_ranker().compute_scores(histories), torch.stack(expected_scores))
    loss = model(Examples((), torch.from_numpy(histories.get_bounds())))
    assert_close(loss, expected_loss)
    assert_close(*(torch.autograd.grad(value, model.weight) for value in (loss, expected_loss)))


def test_history_with_no_known_item_has_a_finite_loss():
    histories = create_histories([9], [0, 1])
    assert Elsa(ITEM_COUNT, 3, histories).compute_loss(histories).isfinite()
