"""The config and the specs of EASE."""

from dataclasses import replace

from ctrflow.config.base import BaseConfig, Count
from ctrflow.tasks.model_spec import LazyFunction, list_setting_keys
from ctrflow.tasks.recommendation.models.search_space import L2Penalty
from ctrflow.tasks.recommendation.models.spec import RankerSpec

EASE_BYTES_PER_ITEM_PAIR = {"cpu": 5, "cuda": 16}
"""Peak memory, by device type."""


class EaseConfig(BaseConfig):
    l2: L2Penalty = "auto"
    max_items: Count | None = None
    """Use only this many of the most popular items."""


EASE = RankerSpec(
    name="ease",
    fit=LazyFunction(f"{__package__}.training:fit_ease"),
    load=LazyFunction(f"{__package__}.model:load_ease"),
    settings=list_setting_keys("network", EaseConfig) | {"train.device"},
)
EASE_NON_NEGATIVE = replace(
    EASE,
    name="ease-non-negative",
    fit=LazyFunction(f"{__package__}.training:fit_non_negative_ease"),
)
