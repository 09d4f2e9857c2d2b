"""The reserved ranks of cold items against a loop that builds a list rank by rank."""

import math
from types import SimpleNamespace

import pytest
import torch

from ctrflow.tasks.recommendation.models.two_tower.cold_items import (
    resolve_cold_fraction,
    select_top_k_with_cold_items,
)
from ctrflow.tasks.recommendation.models.two_tower.spec import TwoTowerConfig
from ctrflow.tasks.shift import UnknownRates
from tests.support.events import create_histories

ITEM_COUNT = 24
ITEM_LISTS = [0], [23, 3, 20], [*range(15, 23)], [*range(12, 24)]


def build_list(scores, history, first_cold_item, fraction):
    remaining = sorted(range(ITEM_COUNT), key=lambda item: -scores[item])
    remaining = [item for item in remaining if scores[item] > -math.inf]
    cold_items, items = {*range(first_cold_item, ITEM_COUNT)} - {*history}, []
    while remaining:
        is_reserved = len(cold_items & {*items}) < int((len(items) + 1) * fraction)
        eligible = [item for item in remaining if is_reserved and item in cold_items]
        items.append((eligible or remaining)[0])
        remaining.remove(items[-1])
    return items


@pytest.mark.parametrize("k", [1, 4, 10, 30])
@pytest.mark.parametrize(
    ("first_cold_item", "fraction"),
    [(16, 0.1), (16, 0.3), (16, 1), (16, 0), (23, 0.5), (24, 0.5)],
)
def test_lists_match_the_loop(k, first_cold_item, fraction):
    scores = torch.rand(len(ITEM_LISTS), ITEM_COUNT, generator=torch.Generator().manual_seed(0))
    scores[:, first_cold_item:] -= 0.3
    scores[1, [2, 17]] = -math.inf
    top_scores, items = select_top_k_with_cold_items(
        scores.clone(), create_histories(*ITEM_LISTS), k, first_cold_item, fraction
    )
    assert (top_scores[:, :-1] >= top_scores[:, 1:]).all()
    for row, history in enumerate(ITEM_LISTS):
        expected = build_list(scores[row], history, first_cold_item, fraction)
        assert items[row, top_scores[row].isfinite()].tolist() == expected[:k]


@pytest.mark.parametrize(
    ("settings", "cold_rate", "expected"),
    [
        ({}, 0.01, 0.01),
        ({}, 0.3, 0.1),
        ({"user_encoder": "bag"}, 0.3, 0),
        ({"cold_fraction": 0.5}, 0, 0.5),
    ],
)
def test_auto_fraction_follows_the_validation_cold_rate(settings, cold_rate, expected):
    catalogue = SimpleNamespace(
        columns=SimpleNamespace(item_name="item"),
        validation_rates={"item": UnknownRates(missing=0, unseen=cold_rate)},
    )
    assert resolve_cold_fraction(TwoTowerConfig(**settings), catalogue) == expected
