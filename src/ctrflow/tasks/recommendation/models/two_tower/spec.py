"""The config and the spec of the two-tower model."""

from typing import Annotated, Literal

from pydantic import Field

from ctrflow.config.base import BaseConfig, Count
from ctrflow.config.variant import Dropout
from ctrflow.tasks.model_spec import LazyFunction, list_setting_keys
from ctrflow.tasks.recommendation.models.search_space import SortedValues
from ctrflow.tasks.recommendation.models.spec import GRADIENT_SETTINGS, RankerSpec


class TwoTowerConfig(BaseConfig):
    user_encoder: Literal["attention", "bag", "gru"] = "attention"
    """`bag` and `gru` select the content-only form of Wang et al. (2021)."""
    history: Annotated[Count, Field(le=1024)] = 50
    """The number of most recent events that the user tower reads."""
    temperature: Annotated[float, Field(ge=0.01, le=10)] = 0.1
    skip_minutes: SortedValues = (0, 10)
    """One model is trained for each value, on histories without their most recent minutes."""
    dropout: Dropout = 0.1
    """The probability of dropping a content token, and with `attention` an id or an activation."""
    cold_fraction: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = "auto"
    """The fraction of each list that is reserved for items with no training event."""


TWO_TOWER = RankerSpec(
    name="two-tower",
    fit=LazyFunction(f"{__package__}.training:fit_two_tower"),
    load=LazyFunction(f"{__package__}.ranker:load_two_tower"),
    settings=GRADIENT_SETTINGS | list_setting_keys("network", TwoTowerConfig),
    requires_content=True,
    default_split_strategy="time",
    default_learning_rate=4e-3,
)
