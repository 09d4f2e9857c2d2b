import torch

from ctrflow.modules import linear


def test_convolution_matches_matrix_product(monkeypatch):
    torch.manual_seed(0)
    layer, x = linear.Linear(7, 5), torch.randn(9, 7, requires_grad=True)

    def compute_output_and_gradients():
        y = layer(x).relu_()
        return y, torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])

    expected = compute_output_and_gradients()
    monkeypatch.setattr(linear, "MIN_CONVOLUTION_MULTIPLICATIONS", 0)
    monkeypatch.setattr(linear, "HAS_AVX512", True)
    monkeypatch.delattr(torch.nn.Linear, "forward")
    torch.testing.assert_close(compute_output_and_gradients(), expected)
