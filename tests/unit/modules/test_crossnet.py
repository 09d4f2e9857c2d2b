import itertools
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from ctrflow.modules.crossnet import DCNv2, build_cross_layer
from ctrflow.tasks.classification.models.terms import CROSS, EXPERTS
from tests.support.layers import assert_matches_reference, create_network_config
from tests.support.reference import compute_cross_network

GATES = ("softmax", "sigmoid", "constant")


@pytest.mark.parametrize("structure", ["parallel", "stacked", "alone"])
@pytest.mark.parametrize("field_sizes", [[3, 3, 3], [1, 3, 2]])
@pytest.mark.parametrize(
    "settings",
    [
        {"cross_rank": "full", "cross_layers": 3},
        {"cross_rank": 2},
        {"cross_layers": 0},
        *({"gate": gate, "experts": 3, "expert_rank": 2} for gate in GATES),
    ],
    ids=str,
)
def test_cross_network_matches_reference(structure, field_sizes, settings):
    network = create_network_config(cross_structure=structure, **settings)
    is_mixture = "gate" in settings
    layer = (EXPERTS if is_mixture else CROSS).build(network, field_sizes)
    reference = partial(compute_cross_network, network=network, is_mixture=is_mixture)
    assert_matches_reference(reference, layer, field_count=3)


def test_one_cross_layer_represents_any_quadratic_form():
    torch.manual_seed(0)
    layer = DCNv2([1] * 4, [build_cross_layer(4)])
    form, x = torch.randn(4, 4), torch.randn(9, 4)
    state = {"layers.0.weight": form, "layers.0.bias": -torch.ones(4)}
    layer.load_state_dict(state | {"read_out.weight": torch.ones(1, 4)})
    assert_close(layer(x[..., None]), ((x @ form) * x).sum(1))


@pytest.mark.parametrize("rank", [None, 2])
def test_interactions_are_scaled_block_norms_of_the_first_layer(rank):
    torch.manual_seed(0)
    first = build_cross_layer(6, rank)
    layer, embeddings = DCNv2([1, 3, 2], [first, build_cross_layer(6)]), torch.randn(50, 3, 3)
    weight = first[1].weight @ first[0].weight if rank else first.weight
    deviations = embeddings.std(0, correction=0)
    coordinates = [(0, 0), (1, 0), (1, 1), (1, 2), (2, 0), (2, 1)]
    squares = torch.zeros(3, 3)
    for (i, row), (j, column) in itertools.product(enumerate(coordinates), repeat=2):
        squares[row[0], column[0]] += (weight[i, j] * deviations[row] * deviations[column]) ** 2
    assert_close(layer.compute_interactions(embeddings), squares.sqrt())
