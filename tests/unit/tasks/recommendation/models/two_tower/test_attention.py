"""The scores and the loss of the attention two-tower model against loops over their equations."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ctrflow.tasks.recommendation.histories import Histories, Queries
from ctrflow.tasks.recommendation.item_features import TOKEN_COUNTS
from ctrflow.tasks.recommendation.models.two_tower import attention_loss, attention_model
from ctrflow.tasks.recommendation.models.two_tower.attention_loss import (
    SampledSoftmax,
    group_queries,
)
from ctrflow.tasks.recommendation.models.two_tower.attention_model import AttentionTwoTower
from ctrflow.tasks.recommendation.models.two_tower.ranker import (
    TwoTowerRanker,
    compute_item_vectors,
)
from ctrflow.tasks.recommendation.models.two_tower.spec import TwoTowerConfig
from ctrflow.training.examples import Examples

DIM, HISTORY_LENGTH, TEMPERATURE = 4, 4, 0.5
ID_COUNT, ITEM_COUNT, SEARCH = 11, 12, 12
ITEMS = np.array([7, 1, SEARCH, 1, 3, 4, 3, 0, 3, 5, 11, 5, 2], np.int32)
EVENT_TYPES = (np.arange(len(ITEMS)) % 3).astype(np.int8)
QUERY_BOUNDS = [(0, 1, 2), (0, 3, 5), (0, 5, 6), (0, 6, 7), (0, 7, 9), (9, 10, 11), (9, 12, 13)]
"""The start of a history, its end, which is the start of its targets, and their end."""
STARTS, ENDS, TARGET_ENDS = np.array(QUERY_BOUNDS).T
QUERIES = Queries(
    users=np.array([0, 0, 0, 0, 0, 1, 1]),
    times=ENDS,
    histories=Histories(ITEMS, EVENT_TYPES, STARTS, ENDS),
    targets=Histories(ITEMS, EVENT_TYPES, ENDS, TARGET_ENDS),
)
WINDOW_STARTS = [0, 0, 3, 3, 3, 9, 9]


@pytest.fixture(params=[True, False], ids=["repeats", "no-repeats"])
def model(request):
    torch.manual_seed(0)
    model = AttentionTwoTower(DIM, [6, 6, 6], 2, ID_COUNT, request.param, dropout=0.1).eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.5)
    return model


@pytest.fixture
def content(model):
    shape = (SEARCH + 1, sum(TOKEN_COUNTS.values()))
    return torch.randint(7, shape) * (torch.rand(shape) < 0.2)


def embed_item(model, content, item):
    vector = model.content_bias + (model.ids[item] if item < ID_COUNT else 0)
    token_groups = content[item].split([*TOKEN_COUNTS.values()])
    for table, tokens in zip(model.tokens, token_groups, strict=True):
        rows = [table[token] for token in tokens if token]
        vector = vector + sum(rows) / max(len(rows), 1)
    return vector / vector.norm()


def compute_repeat_score(scorer, item, events):
    occurrences = [event for event in events if ITEMS[event] == item]
    if not (scorer and occurrences):
        return 0
    distinct_count = len({*ITEMS[events]} - {SEARCH})
    features = [len(occurrences), events.stop - occurrences[-1], len(events), distinct_count]
    hidden = scorer.hidden(torch.tensor([math.log(value) / 2 - 1 for value in features]))
    return scorer.output((hidden + scorer.event_types[EVENT_TYPES[occurrences[-1]]]).relu())[0]


def compute_scores(model, content, start, end, window_start):
    vectors = [embed_item(model, content, item) for item in range(SEARCH + 1)]
    events = [
        DIM**0.5 * vectors[ITEMS[event]] + model.event_types[EVENT_TYPES[event]]
        for event in range(window_start, end)
    ]
    length = torch.tensor([len(events)])
    user_vector = model.transformer(torch.stack(events), length, length - 1)[0] / DIM**0.5
    latest_events = range(max(start, end - HISTORY_LENGTH), end)
    scores = [
        user_vector @ vectors[item] + compute_repeat_score(model.repeat_scorer, item, latest_events)
        for item in range(ITEM_COUNT)
    ]
    return torch.stack(scores) / TEMPERATURE


@pytest.fixture
def ranker(model, content):
    config = TwoTowerConfig(history=HISTORY_LENGTH, temperature=TEMPERATURE)
    item_vectors = compute_item_vectors(model, content, np.arange(len(content)))
    return TwoTowerRanker(model, config, item_vectors, ITEM_COUNT)


def test_scores_match_their_equation(model, content, ranker, monkeypatch):
    monkeypatch.setattr(attention_model, "EVENTS_PER_BATCH", 9)
    expected = [
        compute_scores(model, content, start, end, max(start, end - HISTORY_LENGTH))
        for start, end, _ in QUERY_BOUNDS
    ]
    assert_close(ranker.compute_scores(QUERIES.histories), torch.stack(expected))


def test_replacing_the_content_of_an_item_keeps_its_id_embedding(model, content, ranker):
    indices = np.array([3, ITEM_COUNT])
    content[indices] = content[[5, 6]]
    actual = ranker.with_candidates(indices, content[indices]).candidate_vectors[indices]
    assert_close(actual, torch.stack([embed_item(model, content, item) for item in indices]))


def test_windows_are_aligned_with_the_latest_query_of_each_user():
    assert group_queries(QUERIES, HISTORY_LENGTH).tolist() == [[0, 2], [2, 5], [5, 7]]


@pytest.mark.parametrize("negative_count", [5, 100])
def test_loss_and_gradients_match_their_equation(model, content, monkeypatch, negative_count):
    monkeypatch.setattr(attention_loss, "MIN_NEGATIVE_COUNT", negative_count)
    monkeypatch.setattr(attention_loss, "SCORES_PER_BATCH", 0)
    frequencies = np.linspace(0.1, 0.5, ITEM_COUNT)
    weights = frequencies[:ID_COUNT] ** 0.5
    probabilities = dict(enumerate(np.minimum(negative_count * weights / weights.sum(), 1)))
    if model.repeat_scorer:
        probabilities |= dict.fromkeys([7, 1, 3, 4, 5, 11], 1)
    draws = [*torch.rand(ID_COUNT, generator=torch.Generator().manual_seed(0)), 0]
    negatives = {item for item, probability in probabilities.items() if draws[item] < probability}
    assert (negatives >= {*range(ID_COUNT)}) == (negative_count == 100)

    expected = 0
    for (start, end, target_end), window_start in zip(QUERY_BOUNDS, WINDOW_STARTS, strict=True):
        scores = compute_scores(model, content, start, end, window_start)
        targets = {*ITEMS[end:target_end]}
        excluded = targets if model.repeat_scorer else {*ITEMS[start:target_end]}
        total = sum(scores[item].exp() / probabilities[item] for item in negatives - excluded)
        for target in targets:
            expected += (1 + total / scores[target].exp()).log() / len(targets) / len(QUERY_BOUNDS)

    loss = SampledSoftmax(model, content, QUERIES, frequencies, HISTORY_LENGTH, TEMPERATURE)
    windows = torch.from_numpy(group_queries(QUERIES, HISTORY_LENGTH))
    actual = loss(Examples((), windows[[2, 0, 1]]))
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(x, [*model.parameters()]) for x in (actual, expected)))
