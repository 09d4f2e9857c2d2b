"""Load the data directory of a saved recommender, for either predictor."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from ctrflow.artifacts.manifest import read_verified_summary
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.io.partitions import read_columns
from ctrflow.results.records import WEIGHTS_FILE
from ctrflow.tasks.recommendation.item_features import ContentEncoder
from ctrflow.tasks.recommendation.models.base import ModelArtifacts
from ctrflow.tasks.recommendation.records import ModelCard
from ctrflow.tasks.recommendation.schema import ITEM, ITEMS, POPULARITY


class SavedModel(NamedTuple):
    card: ModelCard
    model: Any
    """A Ranker or a Rater."""
    item_index: CategoryIndex
    popularity: Tensor
    content_encoder: ContentEncoder


def load_saved_model(directory: Path) -> SavedModel:
    card = read_verified_summary(directory, ModelCard)
    items = read_columns(directory / ITEMS, [ITEM, POPULARITY])
    popularity = torch.tensor(items[POPULARITY].to_numpy(), dtype=torch.float32)
    content_encoder = ContentEncoder.load(directory)
    weights = load_file(directory / WEIGHTS_FILE)
    artifacts = ModelArtifacts(card, weights, popularity, content_encoder.vocabulary_sizes)
    model = card.variant.spec.load(artifacts)
    item_index = CategoryIndex(items[ITEM].combine_chunks())
    return SavedModel(card, model, item_index, popularity, content_encoder)
