import pytest
import torch

from ctrflow.modules.dropout import ByteDropout


@pytest.mark.parametrize("probability", [0.2, 0.5, 0.95])
def test_dropout_matches_its_probability_and_preserves_the_mean(probability):
    torch.manual_seed(0)
    layer, ones = ByteDropout(probability), torch.ones(125_001, 8)[:, :7]
    output = layer(ones)
    assert (output == 0).float().mean(0).tolist() == pytest.approx([probability] * 7, abs=0.007)
    assert output.mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(layer.eval()(ones), ones)
