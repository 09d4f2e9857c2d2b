"""The fused attention kernel on a GPU, or else in Triton's interpreter."""

import pytest
import torch
from torch.testing import assert_close

from ctrflow.modules.attention import InteractingLayer


@pytest.mark.parametrize("form", ["paper", "code"])
@pytest.mark.parametrize(
    ("field_count", "head_count", "size"), [(39, 2, 32), (1, 3, 5), (16, 1, 17)]
)
def test_fused_heads_equal_separate_heads(form, field_count, head_count, size):
    pytest.importorskip("triton")
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        layer = InteractingLayer(6, head_count, size, form=form)
        x = torch.randn(3, field_count, 6, requires_grad=True)
        upstream = torch.randn(3, field_count, head_count * size)
    expected, actual = (
        (output, torch.autograd.grad(output, [x, *layer.parameters()], upstream))
        for output in (layer(x), layer.norm(layer.compute_fused_heads(x)))
    )
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)
