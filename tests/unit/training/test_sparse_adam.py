import pytest
import torch
from torch.testing import assert_close

from ctrflow.training.sparse_adam import SparseAdam


def apply_gradient(optimizer, rows, gradient, learning_rate):
    weight, moment = optimizer.read_rows(rows)
    optimizer.advance_clock(learning_rate)
    optimizer.update_rows(rows, weight, moment, gradient.clone(), learning_rate)


@pytest.mark.parametrize(("l2", "decay"), [(0, 0), (0.1, 0), (0, 0.1)])
def test_rows_read_at_every_step_follow_adam_without_momentum(l2, decay):
    torch.manual_seed(0)
    sparse = torch.randn(6, 3)
    dense = sparse.clone()
    optimizer = SparseAdam(sparse, l2, decay)
    optimizer_class = torch.optim.AdamW if decay else torch.optim.Adam
    reference = optimizer_class([dense], lr=0.01, betas=(0.0, 0.999), weight_decay=l2 + decay)
    for _ in range(40):
        dense.grad = torch.randn(6, 3)
        apply_gradient(optimizer, torch.arange(6), dense.grad, 0.01)
        reference.step()
    optimizer.flush_weights()
    assert_close(sparse, dense)


def test_rarely_read_rows_end_near_dense_adam():
    torch.manual_seed(0)
    start, targets = 0.01 * torch.randn(2, 300, 4) * torch.tensor([1, 100])[:, None, None]
    read_probabilities = torch.logspace(-2.5, -0.5, 300)
    dense, caught_up, plain = start.clone(), start.clone(), start.clone()
    adam = torch.optim.Adam([dense], weight_decay=1e-3)
    optimizer, no_catch_up = SparseAdam(caught_up, 1e-3, 0), SparseAdam(plain, 0, 0)
    for step in range(800):
        learning_rate = adam.param_groups[0]["lr"] = 4e-3 * (1 - step / 800)
        rows = (torch.rand(300) < read_probabilities).nonzero()[:, 0]
        noisy_targets = targets[rows] + torch.randn(len(rows), 4)
        dense.grad = torch.zeros_like(dense).index_copy_(
            0, rows, (dense[rows] - noisy_targets) / 500
        )
        adam.step()
        apply_gradient(
            optimizer, rows, (optimizer.read_rows(rows)[0] - noisy_targets) / 500, learning_rate
        )
        stale = no_catch_up.read_rows(rows)[0]
        apply_gradient(
            no_catch_up, rows, (stale - noisy_targets) / 500 + 1e-3 * stale, learning_rate
        )
    optimizer.flush_weights()
    no_catch_up.flush_weights()
    assert (caught_up - dense).norm() < 0.1 * dense.norm()
    assert (plain - dense).norm() > 0.5 * dense.norm()


def test_rate_scale_equals_a_scaled_learning_rate():
    torch.manual_seed(0)
    actual = torch.randn(20, 3)
    expected = actual.clone()
    scaled, reference = SparseAdam(actual, 0.1, 0.1, 0.25), SparseAdam(expected, 0.1, 0.1)
    for _ in range(40):
        rows, gradient = torch.randperm(20)[:4], torch.randn(4, 3)
        apply_gradient(scaled, rows, gradient, 0.04)
        apply_gradient(reference, rows, gradient, 0.01)
    scaled.flush_weights()
    reference.flush_weights()
    assert_close(actual, expected)


def test_weight_decay_applies_to_idle_rows():
    weight = torch.ones(2, 1)
    optimizer = SparseAdam(weight, l2=0, weight_decay=0.1)
    for _ in range(100):
        apply_gradient(optimizer, torch.tensor([0]), torch.zeros(1, 1), 0.01)
    optimizer.flush_weights()
    assert_close(weight, torch.full((2, 1), 0.999**100), rtol=1e-4, atol=0)
