"""Fit matrix factorization, and select its L2 penalty on validation users."""

import functools

import torch

from ctrflow.arrays import FloatArray
from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import EncodedDataset
from ctrflow.tasks.recommendation.fit_result import FitResult
from ctrflow.tasks.recommendation.models.factors import Factors
from ctrflow.tasks.recommendation.models.hyperparameter_search import search_hyperparameter
from ctrflow.tasks.recommendation.models.matrix_factorization.model import MatrixFactorization
from ctrflow.tasks.recommendation.models.rating_training import train_factors
from ctrflow.tasks.recommendation.schema import TRAIN
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.device import Hardware
from ctrflow.training.embedding_trainer import create_embedding_trainer

INITIAL_L2, L2_FACTOR = 10.0, 2.0


def fit_matrix_factorization(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[Factors]:
    ratings = dataset.get_ratings(hardware.device)
    catalogue, examples = dataset.catalogue, ratings.splits[TRAIN]

    @functools.cache
    def train_model(l2: float) -> FitResult[Factors]:
        torch.manual_seed(variant.train.seed)
        model = MatrixFactorization(
            catalogue.trained_users,
            catalogue.candidates[TRAIN],
            variant.embedding_dim or 0,
            ratings.mean_rating,
        ).to(hardware.device)
        config = variant.resolve_train_config(table_l2=l2 / len(examples.targets))
        trainer = create_embedding_trainer(model, examples, config, hardware)
        checkpoint = Checkpoint.from_variant(dataset.directory, variant, l2)
        result = train_factors(trainer, model.compute_factors, ratings, checkpoint, loss_scale=0.5)
        result.resolved_hyperparameters["l2"] = l2
        return result

    def compute_user_scores(l2: float) -> FloatArray:
        return -ratings.compute_validation_errors(train_model(l2).model)

    if variant.network.l2 == "auto":
        return train_model(search_hyperparameter(compute_user_scores, INITIAL_L2, L2_FACTOR))
    return train_model(variant.network.l2)
