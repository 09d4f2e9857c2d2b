"""Train a rating model with early stopping on the validation RMSE."""

from collections.abc import Callable
from typing import Any

from torch import nn

from ctrflow.tasks.recommendation.dataset import RatingDataset
from ctrflow.tasks.recommendation.fit_result import FitResult, get_resolved_hyperparameters
from ctrflow.tasks.recommendation.models.factors import Factors
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.trainer import Trainer


def train_factors(
    trainer: Trainer[Any],
    compute_factors: Callable[[], Factors],
    ratings: RatingDataset,
    checkpoint: Checkpoint | None,
    loss_scale: float,
) -> FitResult[Factors]:
    """Run `trainer`, whose loss is the mean squared error times `loss_scale`."""

    def validate_model(_: nn.Module) -> tuple[float, float]:
        mean_squared_error = float(ratings.compute_validation_errors(compute_factors()).mean())
        return loss_scale * mean_squared_error, -(mean_squared_error**0.5)

    history = trainer.fit(validate_model, checkpoint=checkpoint)
    factors = compute_factors()
    return FitResult(
        factors,
        weights=factors._asdict(),
        parameter_count=sum(tensor.numel() for tensor in trainer.model.state_dict().values()),
        resolved_hyperparameters=get_resolved_hyperparameters(trainer),
        history=history,
    )
