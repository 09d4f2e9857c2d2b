"""Build the ranking baselines from the encoded dataset."""

import torch

from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import EncodedDataset
from ctrflow.tasks.recommendation.fit_result import FitResult
from ctrflow.tasks.recommendation.models.base import Ranker
from ctrflow.tasks.recommendation.models.baselines.model import (
    PopularityRanker,
    RecentlyViewedRanker,
)
from ctrflow.tasks.recommendation.schema import TRAIN
from ctrflow.training.device import Hardware


def fit_popularity(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[Ranker]:
    ranker = PopularityRanker(torch.from_numpy(dataset.popularity))
    return FitResult(ranker, parameter_count=dataset.catalogue.candidates[TRAIN])


def fit_recently_viewed(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[Ranker]:
    return FitResult(RecentlyViewedRanker(dataset.log.item_count))
