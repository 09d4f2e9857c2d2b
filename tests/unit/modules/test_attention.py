from functools import partial

import pytest
import torch
from torch.testing import assert_close

from ctrflow.modules.attention import MAX_CHUNK_WEIGHTS, AutoInt
from ctrflow.tasks.classification.models.terms import ATTENTION
from tests.support.layers import assert_matches_reference, create_network_config
from tests.support.reference import compute_attention_head, compute_autoint


@pytest.mark.parametrize("form", ["paper", "code"])
@pytest.mark.parametrize("residual", [True, False])
@pytest.mark.parametrize(("layer_count", "head_count"), [(0, 1), (1, 3), (2, 2)])
def test_autoint_matches_reference(form, residual, layer_count, head_count, monkeypatch):
    monkeypatch.setitem(MAX_CHUNK_WEIGHTS, "cpu", 40)
    network = create_network_config(
        attention_form=form,
        attention_residual=residual,
        attention_layers=layer_count,
        attention_heads=head_count,
    )
    layer = ATTENTION.build(network, [3] * 4)
    assert_matches_reference(partial(compute_autoint, network=network), layer, field_count=4)


def test_interactions_are_mean_attention_weights_of_the_first_layer():
    torch.manual_seed(0)
    network, embeddings = create_network_config(attention_layers=2), torch.randn(6, 4, 3)
    layer = ATTENTION.build(network, [3] * 4)
    weights = [
        compute_attention_head(head, network.attention_gain * example, network)[0]
        for head in layer.layers[0].heads
        for example in embeddings
    ]
    assert_close(layer.compute_interactions(embeddings), torch.stack(weights).mean(0))


def test_parameter_count_matches_the_paper():
    layer = AutoInt(field_count=39, embedding_dim=16, layer_count=3, head_count=2, head_size=32)
    assert sum(parameter.numel() for parameter in layer.parameters()) + 1 == 39_361
