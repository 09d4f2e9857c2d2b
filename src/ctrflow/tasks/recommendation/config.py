"""Settings of the recommendation task. A model's are in its `spec` module. Imports no PyTorch."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from ctrflow.config.base import BaseConfig, Count, Seed
from ctrflow.config.data import (
    BaseSource,
    DataConfig,
    DataPath,
    Dialect,
    Key,
    Name,
    Names,
    SampleConfig,
    Separator,
    SideTablePath,
    TimeUnit,
    get_key_columns,
    normalize_column_name,
)
from ctrflow.config.training import TrainConfig
from ctrflow.tasks.model_variant import BaseNetworkConfig, RegisteredVariant
from ctrflow.tasks.recommendation.models.ease.spec import EaseConfig
from ctrflow.tasks.recommendation.models.matrix_factorization.spec import MatrixFactorizationConfig
from ctrflow.tasks.recommendation.models.naecf.spec import NaecfConfig
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.tasks.recommendation.models.search_space import SortedValues
from ctrflow.tasks.recommendation.models.two_tower.spec import TwoTowerConfig

MAX_VOCABULARY_SIZE = 10_000
"""Of review words."""

ModelName = Annotated[str, AfterValidator(MODELS.validate_name)]


class EventDataConfig(DataConfig):
    word_vectors: DataPath | None = None


class EventColumns(Dialect):
    user: Name = "user"
    item: Key = "item"
    time: Name | None = None
    time_format: str | None = None
    time_unit: TimeUnit | None = None
    rating: Name | None = None
    event: Name | None = None
    query: Name | None = None
    review: Name | None = None
    title: Name | None = None
    category: Name | None = None
    aspects: Names = ()
    separator: Separator = "|"
    items: SideTablePath | None = None
    """The table with the title, category and aspects. By default they are read from the events."""
    item_key: Key | None = None
    """The names of `item` in the item table, if they differ from those in the events."""
    order: Names = ()
    item_order: Names = ()

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        normalized_names = set()
        for name in (self.user, *self.item_columns, *self.detail_columns):
            if normalize_column_name(name) in normalized_names:
                raise ValueError(
                    f"column '{name}' is assigned to more than one of columns.user, item, time, "
                    "rating, event and query"
                )
            normalized_names.add(normalize_column_name(name))
        if len(self.item_key_columns) != len(self.item_columns):
            raise ValueError(
                f"columns.item has {len(self.item_columns)} columns and columns.item_key has "
                f"{len(self.item_key_columns)}; the counts must be equal"
            )
        return self

    @property
    def item_columns(self) -> tuple[str, ...]:
        return get_key_columns(self.item)

    @property
    def item_name(self) -> str:
        return " + ".join(self.item_columns)

    @property
    def item_key_columns(self) -> tuple[str, ...]:
        return get_key_columns(self.item_key or self.item)

    @property
    def detail_columns(self) -> tuple[str, ...]:
        """The columns of an event that are optional in a history."""
        return tuple(filter(None, (self.time, self.rating, self.event, self.query)))

    @property
    def content_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.title, self.category, *self.aspects))))


class EventSource(BaseSource):
    columns: EventColumns
    word_vectors: str | None
    vectors_fingerprint: str | None


class EventSampleConfig(SampleConfig):
    rating_above: float | None = None
    events: Names = ()
    min_user_events: Count = 1


class EventSplitConfig(BaseConfig):
    by: Literal["user", "time", "last", "random"]
    ratios: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (6, 2, 2)
    seed: Seed = 42
    max_queries: Count = 10_000


class SplitStepConfig(EventSplitConfig):
    is_rating_task: bool


class TextConfig(BaseConfig):
    document_words: Annotated[Count, Field(ge=3, le=8192)] = 512
    word_size: Annotated[Count, Field(le=1024)] = 64


class PreprocessStepConfig(TextConfig):
    builds_documents: bool
    max_ease_items: int
    """The largest `network.max_items` of any variant, for the train step's memory estimate."""


class NetworkConfig(
    NaecfConfig, TwoTowerConfig, EaseConfig, MatrixFactorizationConfig, BaseNetworkConfig
):
    """The flat keys of the built-in models, and a section for each plugin."""

    registry = MODELS


class EvaluateConfig(BaseConfig):
    staleness_minutes: SortedValues = (0, 2, 5, 10, 30, 60)


class Variant(RegisteredVariant):
    registry = MODELS

    network: NetworkConfig = NetworkConfig()
    evaluate: EvaluateConfig = EvaluateConfig()
    baseline_name: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """For `naecf`: the run's `deepconn` variant with the same settings, if there is one."""

    def resolve_train_config(self, **overrides: float) -> TrainConfig:
        """Return `train` in float32, with the model's default for `learning_rate: auto`."""
        settings = self.train.model_dump() | {"precision": "float32"} | overrides
        if settings["learning_rate"] == "auto":
            settings["learning_rate"] = MODELS[self.model].default_learning_rate
        return TrainConfig(**settings)
