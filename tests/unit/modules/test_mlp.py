import pytest
from torch import nn

from ctrflow.modules.mlp import DNN, compute_halving_widths
from tests.support.layers import assert_matches_reference
from tests.support.reference import compute_dnn


@pytest.mark.parametrize("layer_norm", [False, True])
def test_dnn_matches_reference(layer_norm):
    layer = DNN(12, [7, 5], layer_norm)
    assert sum(isinstance(block, nn.LayerNorm) for block in layer.blocks) == 2 * layer_norm
    assert_matches_reference(compute_dnn, layer, field_count=4)


def test_halving_widths_match_the_criteo_study():
    assert compute_halving_widths(39 * 8) == (256, 128, 64)
    assert compute_halving_widths(39 * 128) == (4096, 2048, 1024)
