from itertools import combinations

import pytest
import torch
from ctrflow_fwfm.layer import FwFM

from ctrflow.testing import ClassifierContract


class TestFwFM(ClassifierContract):
    model_names = ("fwfm",)


@pytest.mark.parametrize("rank", [None, 2])
def test_layer_matches_its_equation(rank):
    layer, embeddings = FwFM(4, rank), torch.randn(4, 3)
    expected = 0
    for i, j in combinations(range(4), 2):
        offset = layer.weight[i] @ layer.weight[j] if rank else layer.weight[i, j]
        expected += (1 + offset) * (embeddings[i] @ embeddings[j])
    torch.testing.assert_close(layer(embeddings[None])[0], expected)
