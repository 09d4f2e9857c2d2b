"""Fit DeepCoNN and NAECF."""

from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load_file

from ctrflow.arrays import Array
from ctrflow.metrics.intervals import estimate_mean
from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import EncodedDataset, RatingDataset
from ctrflow.tasks.recommendation.fit_result import FitResult
from ctrflow.tasks.recommendation.models.factors import Factors
from ctrflow.tasks.recommendation.models.naecf.model import Naecf
from ctrflow.tasks.recommendation.models.naecf.user_gains import (
    BASELINE_PREDICTION,
    BINNING_PREDICTION,
)
from ctrflow.tasks.recommendation.models.rating_training import train_factors
from ctrflow.tasks.recommendation.schema import DOCUMENTS_FILE, TRAIN
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.device import Hardware
from ctrflow.training.trainer import Trainer

INDEPENDENT_SEED_MASK = 1 << 31
"""XORed with a seed, it gives the seed of an independent run."""
MIN_TRAINING_RATINGS = 3
"""Users with fewer are excluded from the gains."""


def fit_deepconn(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[Factors]:
    ratings = dataset.get_ratings(hardware.device)
    return _train_model(ratings, variant, hardware, variant.train.seed)


def fit_naecf(dataset: EncodedDataset, variant: Variant, hardware: Hardware) -> FitResult[Factors]:
    """Select the reconstruction weight with the lowest mean of the users' validation RMSE.

    Also train the DeepCoNNs that the gains need, except one that is a variant of the run.
    """
    ratings, seed = dataset.get_ratings(hardware.device), variant.train.seed
    is_eligible = np.bincount(ratings.get_users(TRAIN)) >= MIN_TRAINING_RATINGS
    binning_model = _train_model(ratings, variant, hardware, seed ^ INDEPENDENT_SEED_MASK).model
    reference_models = {BINNING_PREDICTION: _mask_users(binning_model, is_eligible)}
    if variant.baseline_name is None:
        reference_models[BASELINE_PREDICTION] = fit_deepconn(dataset, variant, hardware).model
    results = []
    for weight in variant.network.reconstruction:
        result = _train_model(ratings, variant, hardware, seed, weight)
        result.resolved_hyperparameters["reconstruction"] = weight
        results.append(result)

    def measure_validation_error(result: FitResult[Factors]) -> float:
        user_mse = ratings.compute_validation_errors(_mask_users(result.model, is_eligible))
        estimate = estimate_mean("rmse", np.sqrt(user_mse[~np.isnan(user_mse)]))
        return estimate.value if estimate else 0

    return replace(min(results, key=measure_validation_error), reference_models=reference_models)


def _train_model(
    ratings: RatingDataset,
    variant: Variant,
    hardware: Hardware,
    seed: int,
    reconstruction_weight: float = 0.0,
) -> FitResult[Factors]:
    """`seed` determines both the initial weights and the order of the batches."""
    directory = ratings.dataset.directory
    documents = load_file(directory / DOCUMENTS_FILE)
    min_rating, max_rating = ratings.dataset.catalogue.rating_range
    torch.manual_seed(seed)
    model = Naecf(
        word_vectors=documents["vectors"],
        user_documents=documents["users"],
        item_documents=documents["items"],
        latent_dim=variant.embedding_dim or 0,
        filter_count=variant.network.filters,
        mean_rating=ratings.mean_rating,
        rating_span=(max_rating - min_rating) or 1,
        reconstruction_weight=reconstruction_weight,
    ).to(hardware.device)
    config = variant.resolve_train_config(seed=seed)
    trainer = Trainer(model, ratings.splits[TRAIN], config, hardware)
    checkpoint = Checkpoint.from_variant(directory, variant, seed, reconstruction_weight)
    loss_scale = model.rating_span**-2
    return train_factors(trainer, model.compute_factors, ratings, checkpoint, loss_scale)


def _mask_users(model: Factors, is_eligible: Array) -> Factors:
    """Return a copy that predicts NaN for unknown users and where `is_eligible` is False."""
    users = torch.full_like(model.users, torch.nan)
    indices = torch.from_numpy(np.flatnonzero(is_eligible)).to(users.device)
    users[indices] = model.users[indices]
    return model._replace(users=users)
