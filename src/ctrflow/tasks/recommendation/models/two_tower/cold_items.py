"""Reserve ranks of a list for cold items, which have no training event."""

import math

import numpy as np
import torch
from torch import Tensor

from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.models.base import mask_seen_items
from ctrflow.tasks.recommendation.models.two_tower.spec import TwoTowerConfig
from ctrflow.tasks.recommendation.records import Catalogue

MAX_AUTO_COLD_FRACTION = 0.1


def resolve_cold_fraction(config: TwoTowerConfig, catalogue: Catalogue) -> float:
    """`auto` is the fraction of validation events that have a cold item, up to a limit."""
    if config.cold_fraction != "auto":
        return config.cold_fraction
    if config.user_encoder != "attention":
        return 0
    cold_rate = catalogue.validation_rates[catalogue.columns.item_name].unseen
    return min(cold_rate, MAX_AUTO_COLD_FRACTION)


def select_top_k_with_cold_items(
    scores: Tensor, histories: Histories, k: int, first_cold_item: int, fraction: float
) -> tuple[Tensor, Tensor]:
    """Return the scores and the indices of k items for each history, and overwrite `scores`.

    The j-th best cold item that is not in the history has a rank of at most ceil(j / fraction).
    An item that moves up takes the score of the item after it, so that scores are descending.
    """
    item_count = scores.shape[1]
    k, cold_count = min(k, item_count), item_count - first_cold_item
    reserved_count = min(int(k * fraction), cold_count)
    if reserved_count <= 0:
        return scores.topk(k)

    unseen_scores = scores.clone()
    mask_seen_items(unseen_scores, histories)
    cold_scores, cold_items = unseen_scores[:, first_cold_item:].topk(reserved_count)
    cold_items, is_unavailable = cold_items + first_cold_item, cold_scores.isneginf()
    scores.scatter_(1, cold_items, scores.gather(1, cold_items).where(is_unavailable, -math.inf))
    other_scores, other_items = scores.topk(k)

    cold_ranks = np.arange(1, reserved_count + 1)
    list_ranks = np.ceil(cold_ranks / fraction).astype(int).clip(max=k)
    cold_scores = cold_scores.maximum(other_scores[:, list_ranks - cold_ranks])
    cold_scores.masked_fill_(is_unavailable, -math.inf)
    top_scores, order = torch.cat([cold_scores, other_scores], 1).sort(descending=True, stable=True)
    return top_scores[:, :k], torch.cat([cold_items, other_items], 1).gather(1, order[:, :k])
