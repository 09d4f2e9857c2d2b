"""The DCN-V2 paper's polynomial experiments (Wang et al., 2021, section 6), on generated data.

Usage: python -m benchmarks.polynomials
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ctrflow.modules.crossnet import DCNv2, build_cross_layer
from ctrflow.modules.mlp import DNN

Target = Callable[[Tensor], Tensor]
STEP_COUNT, BATCH_SIZE, LBFGS_ROW_COUNT, TEST_ROW_COUNT = 6000, 256, 20_000, 20_000
CROSS_RANK = 64
MIXED_FIELD_COUNT = 50
# Published RMSE: one cross layer, one ReLU layer, and a large DNN of the given widths.
PUBLISHED = {
    "f1": (5.1e-13, 2.7e-2, 4.7e-3, (200, 200)),
    "f2": (4.5e-15, 3.0e-2, 1.4e-3, (200, 200)),
    "f3": (6.7e-7, 2.7e-1, 7.8e-2, (1024, 512, 256)),
}
PUBLISHED_BY_DEPTH = {
    "DCN-V2": (1.43e-1, 2.89e-2, 9.82e-3, 9.87e-3, 9.92e-3),
    "DNN": (1.32e-1, 1.03e-1, 1.03e-1, 1.09e-1, 1.05e-1),
}


def sample_monomials(field_count: int, degree: int, count: int, scale: float = 1.0) -> Target:
    factors, weights = torch.randint(field_count, (count, degree)), scale * torch.randn(count)
    return lambda x: x[:, factors].prod(2) @ weights.to(x)


def create_quadratic_targets() -> dict[str, tuple[int, Target]]:
    return {
        "f1": (4, lambda x: x[:, 0] * x.sum(1)),
        "f2": (
            3,
            lambda x: x[:, 0] * (x[:, 0] + 0.1 * x[:, 1]) + x[:, 2] * (x[:, 1] + 0.1 * x[:, 2]),
        ),
        "f3": (100, sample_monomials(100, 2, 100)),
    }


def create_mixed_degree_target() -> Target:
    """The paper gives no scale for the weights. With 0.2, the terms above degree 2 are as large
    as the error that it reports for one cross layer.
    """
    counts = {1: MIXED_FIELD_COUNT, 2: 20, 3: 10, 4: 5}
    terms = [
        sample_monomials(MIXED_FIELD_COUNT, degree, count, 0.2) for degree, count in counts.items()
    ]
    sine_argument = sample_monomials(MIXED_FIELD_COUNT, 1, MIXED_FIELD_COUNT, 1 / MIXED_FIELD_COUNT)
    return lambda x: (
        sum(term(x) for term in terms)
        + 0.1 * (2 * sine_argument(x) + 0.1).sin()
        + 0.01 * torch.randn(len(x))
    )


def build_cross_network(field_count: int, layer_count: int) -> nn.Module:
    return DCNv2(
        [1] * field_count, [build_cross_layer(field_count, CROSS_RANK) for _ in range(layer_count)]
    )


def fit_and_compute_rmse(
    model: nn.Module, field_count: int, target: Target, use_lbfgs: bool = False
) -> float:
    """Train with Adam on new rows at each step and then, if `use_lbfgs`, with float64 L-BFGS."""

    def sample_rows(row_count: int) -> tuple[Tensor, Tensor]:
        x = torch.rand(row_count, field_count, dtype=next(model.parameters()).dtype) * 2 - 1
        return x[..., None], target(x)

    def run_step(optimizer: torch.optim.Optimizer, x: Tensor, y: Tensor, scale: float = 1) -> None:
        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            (value := scale * mse_loss(model(x), y)).backward()
            return value

        optimizer.step(compute_loss)

    is_large = sum(parameter.numel() for parameter in model.parameters()) > 30_000
    adam = torch.optim.Adam(model.parameters(), 2e-3 if is_large else 1e-2, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, STEP_COUNT)
    for _ in range(STEP_COUNT):
        run_step(adam, *sample_rows(BATCH_SIZE))
        schedule.step()
    if use_lbfgs:
        model.double()
        options = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
        lbfgs = torch.optim.LBFGS(model.parameters(), max_iter=200, **options)
        # L-BFGS ignores very small curvatures, so the loss is scaled up.
        run_step(lbfgs, *sample_rows(LBFGS_ROW_COUNT), scale=1e20)
    x, y = sample_rows(TEST_ROW_COUNT)
    return mse_loss(model(x), y).sqrt().item()


def main() -> None:
    torch.manual_seed(0)
    print("RMSE on new rows, one run each; the published value is in parentheses")
    for name, (field_count, target) in create_quadratic_targets().items():
        *published, widths = PUBLISHED[name]
        results = {
            "DCN-V2": fit_and_compute_rmse(
                build_cross_network(field_count, 1), field_count, target, use_lbfgs=True
            ),
            "DNN, 1 layer": fit_and_compute_rmse(
                DNN(field_count, (field_count,)), field_count, target, use_lbfgs=True
            ),
            "large DNN": fit_and_compute_rmse(DNN(field_count, widths), field_count, target),
        }
        pairs = zip(results.items(), published, strict=True)
        print(name, *(f" {key} {actual:.1e} ({expected:.1e})" for (key, actual), expected in pairs))

    target = create_mixed_degree_target()
    for name, published in PUBLISHED_BY_DEPTH.items():
        for depth, expected in enumerate(published, start=1):
            model = DNN(MIXED_FIELD_COUNT, (MIXED_FIELD_COUNT,) * depth)
            actual = fit_and_compute_rmse(
                model if name == "DNN" else build_cross_network(MIXED_FIELD_COUNT, depth),
                MIXED_FIELD_COUNT,
                target,
            )
            print(
                f"mixed degrees, {name} of depth {depth}: {actual:.2e} ({expected:.2e})", flush=True
            )


if __name__ == "__main__":
    main()
