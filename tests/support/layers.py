"""Assertions shared by the tests of `ctrflow.modules`."""

import torch
from torch.testing import assert_close

from ctrflow.tasks.classification.config import NetworkConfig


def create_network_config(**settings):
    defaults = {"hidden": [7, 5], "dropout": 0, "attention_size": 4, "attention_gain": 1.5}
    return NetworkConfig(**defaults | settings)


def assert_matches_reference(compute_reference, layer, field_count):
    """Compare the outputs and all gradients in float64, with random weights."""
    torch.manual_seed(0)
    layer = layer.double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    embeddings = torch.randn(5, field_count, 3, dtype=torch.float64, requires_grad=True)
    actual = layer(embeddings)
    expected = torch.stack([compute_reference(layer, example) for example in embeddings])
    assert_close(actual, expected, rtol=1e-10, atol=1e-10)
    inputs, upstream = [embeddings, *layer.parameters()], torch.randn_like(actual)
    gradients = [torch.autograd.grad(output, inputs, upstream) for output in (actual, expected)]
    assert_close(*gradients, rtol=1e-9, atol=1e-9)
