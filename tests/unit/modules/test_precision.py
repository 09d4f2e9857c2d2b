import pytest
import torch

from ctrflow.tasks.classification.models.terms import ATTENTION, CIN, CROSS, DNN, EXPERTS
from tests.support.layers import create_network_config


@pytest.mark.parametrize(
    ("term", "settings"),
    [
        (CIN, {"cin": [6, 6, 6, 6]}),
        (CIN, {"cin": [6, 6], "cin_normalised": True}),
        (DNN, {"hidden": [16, 8], "layer_norm": True}),
        (CROSS, {}),
        (EXPERTS, {}),
        (ATTENTION, {}),
    ],
    ids=["folded-cin", "normalized-cin", "dnn", "cross", "experts", "attention"],
)
def test_bfloat16_gives_float32_logits_and_similar_gradients(term, settings):
    torch.manual_seed(0)
    layer = term.build(create_network_config(**settings), [4] * 9)
    embeddings = torch.randn(64, 9, 4, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        logits = layer(embeddings)
    assert logits.dtype == torch.float32
    inputs = [embeddings, *layer.parameters()]
    gradients = [
        torch.autograd.grad(output.sum(), inputs) for output in (logits, layer(embeddings))
    ]
    for actual, expected in zip(*gradients, strict=True):
        assert torch.cosine_similarity(actual.flatten(), expected.flatten(), dim=0) > 0.98
