import math

import pytest
import torch
from torch.testing import assert_close

from ctrflow.modules.embedding import Embedded
from ctrflow.modules.fcn import FCN
from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.models.additive import AdditiveModel
from tests.support.reference import compute_fcn_branches
from tests.support.steps import make_small_variant


@pytest.mark.parametrize(("field_count", "embedding_dim"), [(3, 4), (3, 5), (1, 1)])
def test_branches_match_their_equations(field_count, embedding_dim):
    torch.manual_seed(0)
    layer = FCN(field_count * embedding_dim, 3, 2).double()
    for parameter in layer.parameters():
        parameter.data.normal_(std=0.3)
    embeddings = torch.randn(5, field_count, embedding_dim, dtype=torch.float64)
    expected = torch.stack([torch.stack(compute_fcn_branches(layer, row)) for row in embeddings])
    assert_close(layer.compute_branch_logits(embeddings), expected.T)
    assert_close(layer(embeddings), expected.mean(1))


def test_loss_adds_each_branch_by_how_much_worse_it_is():
    torch.manual_seed(0)
    fields = Fields(numeric=[], categorical=[{"name": name, "kept_values": 1} for name in "ab"])
    model = AdditiveModel(make_small_variant("fcn"), fields, click_rate=0.3).eval()
    embeddings, targets, weights = torch.randn(6, 2, 4), torch.arange(6.0) % 2, torch.rand(6)
    branches = [compute_fcn_branches(model.terms["fcn"], row) for row in embeddings]

    def compute_mean_loss(logits):
        rows = zip(logits, targets.tolist(), weights.tolist(), strict=True)
        margins = ((z.item() + math.log(0.3 / 0.7), 2 * y - 1, w) for z, y, w in rows)
        return sum(w * math.log(1 + math.exp(-sign * z)) for z, sign, w in margins) / 6

    main_loss = compute_mean_loss([sum(pair) / 2 for pair in branches])
    losses = [compute_mean_loss(logits) for logits in zip(*branches, strict=True)]
    expected = main_loss + sum(max(0, loss - main_loss) * loss for loss in losses)
    actual = model.compute_loss(Embedded(embeddings, torch.zeros(6)), targets, weights)
    assert actual.item() == pytest.approx(expected, rel=1e-5)
    assert expected > main_loss
