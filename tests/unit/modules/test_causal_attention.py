"""CausalTransformer against a loop over its equations."""

import pytest
import torch
from torch.testing import assert_close

from ctrflow.modules.causal_attention import HEAD_SLOPES, CausalTransformer


def transform_sequence(transformer, events):
    for block in transformer.blocks:
        queries, keys, values = block.projection(events).view(len(events), 3, 2, -1).unbind(1)
        attended = []
        for t in range(len(events)):
            for head, slope in enumerate(HEAD_SLOPES):
                logits = keys[: t + 1, head] @ queries[t, head] / keys.shape[2] ** 0.5
                weights = (logits - slope * (t - torch.arange(t + 1))).softmax(0)
                attended.append(weights @ values[: t + 1, head])
        events = events + block.output(torch.cat(attended).view(len(events), -1))
        events = events + block.feed_forward(events)
    return transformer.norm(events)


@pytest.mark.parametrize("dim", [4, 5])
def test_outputs_and_gradients_match_the_equations(dim):
    torch.manual_seed(0)
    transformer = CausalTransformer(dim, block_count=2, dropout=0.1).double().eval()
    lengths = [3, 40, 1, 33, 5]  # Two buckets, both with padding.
    events = torch.randn(sum(lengths), dim, dtype=torch.float64, requires_grad=True)
    output_indices = torch.tensor([81, 0, 2, 2, 20, 42, 43, 76])

    actual = transformer(events, torch.tensor(lengths), output_indices)
    sequences = [transform_sequence(transformer, sequence) for sequence in events.split(lengths)]
    expected = torch.cat(sequences)[output_indices]
    assert_close(actual, expected)
    cotangent = torch.randn_like(actual)
    assert_close(*(torch.autograd.grad(output, events, cotangent) for output in (actual, expected)))
