"""The ModelSpec subclasses that describe a recommender. Imports no PyTorch."""

from dataclasses import dataclass
from typing import ClassVar

from ctrflow.config.training import TrainConfig
from ctrflow.tasks.model_spec import ModelSpec, list_setting_keys

GRADIENT_SETTINGS = (list_setting_keys("train", TrainConfig) | {"embedding_dim"}) - {
    "train.table_l2",
    "train.table_learning_rate",
    "train.precision",
}
"""The settings that a model trained by gradient descent reads."""


@dataclass(frozen=True, kw_only=True)
class RecommenderSpec(ModelSpec):
    """The fields that RankerSpec and RaterSpec share.

    `fit(dataset: EncodedDataset, variant: Variant, hardware: Hardware)` returns a FitResult.
    `load(artifacts: ModelArtifacts)` rebuilds `FitResult.model` from `FitResult.weights`.
    """

    is_rating_task: ClassVar[bool]
    objective_name: ClassVar[str]

    split_strategies: tuple[str, ...]
    """The supported values of `split.by`."""
    default_split_strategy: str
    default_learning_rate: float = 1e-3
    """Replaces `train.learning_rate: auto`."""
    requires_content: bool = False
    """Whether a recipe must set at least one of `columns.title`, `category` and `aspects`."""


@dataclass(frozen=True, kw_only=True)
class RankerSpec(RecommenderSpec):
    """A model that ranks items for a history: `fit` and `load` produce a Ranker."""

    is_rating_task: ClassVar[bool] = False
    objective_name: ClassVar[str] = "ranking"

    split_strategies: tuple[str, ...] = ("user", "time", "last")
    default_split_strategy: str = "user"


@dataclass(frozen=True, kw_only=True)
class RaterSpec(RecommenderSpec):
    """A model that predicts the rating of a user-item pair: `fit` and `load` produce a Rater."""

    is_rating_task: ClassVar[bool] = True
    objective_name: ClassVar[str] = "rating prediction"

    required_columns: tuple[str, ...] = ("rating",)
    split_strategies: tuple[str, ...] = ("random", "time")
    default_split_strategy: str = "random"

    def __post_init__(self) -> None:
        if "rating" not in self.required_columns:
            raise ValueError(f"required_columns of model '{self.name}' must include 'rating'")
