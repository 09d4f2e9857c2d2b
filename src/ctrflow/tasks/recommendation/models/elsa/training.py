"""Fit ELSA on each user's training items, with early stopping on validation users."""

import numpy as np
import torch
from torch import nn

from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import EncodedDataset
from ctrflow.tasks.recommendation.fit_result import FitResult, get_resolved_hyperparameters
from ctrflow.tasks.recommendation.histories import EventLog, Histories
from ctrflow.tasks.recommendation.models.elsa.model import Elsa, ElsaRanker
from ctrflow.tasks.recommendation.schema import TRAIN
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.device import Hardware
from ctrflow.training.examples import Examples
from ctrflow.training.memory_check import require_memory
from ctrflow.training.trainer import Trainer

BYTES_PER_PARAMETER = 48
"""The weights, their copies in the trainer and the optimizer, and the temporaries of a step."""
ITEMS_PER_BATCH_USER, MIN_STEPS_PER_EPOCH = 64, 16
"""A step updates every item, so `train.batch_size: auto` grows with the catalogue."""


def fit_elsa(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[ElsaRanker]:
    item_count, embedding_dim = dataset.catalogue.candidates[TRAIN], variant.embedding_dim or 0
    remedy = f"reduce dims, which is {embedding_dim} for {item_count:,} items"
    require_memory({remedy: BYTES_PER_PARAMETER * item_count * embedding_dim}, hardware)

    histories, config = _build_training_histories(dataset.log), variant.resolve_train_config()
    if config.batch_size == "auto":
        batch_size = min(item_count // ITEMS_PER_BATCH_USER, histories.size // MIN_STEPS_PER_EPOCH)
        batch_size = max(batch_size, config.resolve_plan(histories.size).batch_size)
        config = variant.resolve_train_config(batch_size=batch_size)
    torch.manual_seed(config.seed)
    model = Elsa(item_count, embedding_dim, histories).to(hardware.device)
    examples = Examples((), torch.from_numpy(histories.get_bounds()).to(hardware.device))
    trainer = Trainer(model, examples, config, hardware)

    @torch.no_grad()
    def validate_model(_: nn.Module) -> tuple[float, float]:
        queries = dataset.validation_subset
        user_scores = dataset.evaluate_ranker(model.build_ranker(), queries)
        return model.compute_loss(queries.histories).item(), float(user_scores.mean())

    checkpoint = Checkpoint.from_variant(dataset.directory, variant)
    history = trainer.fit(validate_model, checkpoint=checkpoint)
    ranker = model.build_ranker()
    return FitResult(
        ranker,
        weights={"item_vectors": ranker.item_vectors},
        parameter_count=model.weight.numel(),
        resolved_hyperparameters=get_resolved_hyperparameters(trainer),
        history=history,
    )


def _build_training_histories(log: EventLog) -> Histories:
    """Return the item events of each user in the training split."""
    users = log.users[log.is_training]
    bounds = np.flatnonzero(np.diff(users, prepend=-1, append=-1))
    events = log.items[log.is_training], log.event_types[log.is_training]
    return Histories(*events, bounds[:-1], bounds[1:])
