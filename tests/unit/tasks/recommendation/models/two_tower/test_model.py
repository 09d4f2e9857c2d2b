"""The two-tower loss against a loop over its equation."""

import pytest
import torch
from torch.testing import assert_close

from ctrflow.tasks.recommendation.item_features import TOKEN_COUNTS
from ctrflow.tasks.recommendation.models.two_tower.model import (
    EventTensors,
    InBatchSoftmax,
    TwoTower,
)
from ctrflow.training.examples import Examples

HISTORY_LENGTH, TEMPERATURE = 3, 0.2


@pytest.mark.parametrize("use_gru", [False, True])
def test_loss_matches_its_equation(use_gru):
    torch.manual_seed(0)
    model = TwoTower(4, [6, 6, 6], event_type_count=2, use_gru=use_gru, dropout=0.1).eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.5)
    content_shape = (8, sum(TOKEN_COUNTS.values()))
    content = torch.randint(7, content_shape) * (torch.rand(content_shape) < 0.2)
    events = EventTensors(torch.tensor([7, 1, 2, 3, 4, 4, 0, 5, 4]), torch.tensor([1, 2, 0] * 3))
    history_bounds, target_bounds = torch.tensor([[0, 4], [6, 7]]), torch.tensor([[4, 7], [7, 9]])
    frequencies = torch.rand(8) / 2

    def embed_item(item):
        token_groups, means = content[item].split([*TOKEN_COUNTS.values()]), []
        for table, tokens in zip(model.tokens, token_groups, strict=True):
            rows = [table[token] for token in tokens if token]
            means.append(sum(rows, torch.zeros(4)) / max(len(rows), 1))
        return model.item_tower(torch.cat(means)[None])[0]

    def embed_event(index):
        type_vector = model.event_types[events.event_types[index]]
        return torch.cat([embed_item(events.items[index]), type_vector])

    def embed_user(start, end):
        indices = range(max(start, end - HISTORY_LENGTH), end)
        inputs = torch.stack([embed_event(index) for index in indices])
        outputs = model.gru(inputs)[0] if use_gru else inputs[:, :0]
        return model.user_tower(torch.cat([inputs.mean(0), outputs.mean(0), outputs[-1]])[None])[0]

    expected = 0
    for bounds, targets in zip(history_bounds.tolist(), ([4, 0], [5, 4]), strict=True):
        weights = {}
        for item in (0, 4, 5):
            score = embed_user(*bounds) @ embed_item(item) / TEMPERATURE
            weights[item] = score.exp() / (1 - (-2 * frequencies[item]).exp())
        expected -= sum((weights[item] / sum(weights.values())).log() for item in targets) / 4
    loss = InBatchSoftmax(model, content, events, frequencies, HISTORY_LENGTH, TEMPERATURE)
    assert_close(loss(Examples((history_bounds,), target_bounds)), expected)
