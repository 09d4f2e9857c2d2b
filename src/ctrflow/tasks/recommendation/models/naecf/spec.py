"""The configs and the specs of DeepCoNN and NAECF."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from ctrflow.config.base import BaseConfig, Count
from ctrflow.tasks.model_spec import LazyFunction, list_setting_keys
from ctrflow.tasks.recommendation.models.search_space import SortedValues
from ctrflow.tasks.recommendation.models.spec import GRADIENT_SETTINGS, RaterSpec


class DeepConnConfig(BaseConfig):
    filters: Annotated[Count, Field(le=512)] = 100


class NaecfConfig(DeepConnConfig):
    reconstruction: SortedValues = (0.1, 1)
    """Weights of the reconstruction loss. One model is trained for each."""


DEEPCONN = RaterSpec(
    name="deepconn",
    fit=LazyFunction(f"{__package__}.training:fit_deepconn"),
    load=LazyFunction("ctrflow.tasks.recommendation.models.factors:load_factors"),
    settings=GRADIENT_SETTINGS | list_setting_keys("network", DeepConnConfig),
    required_columns=("rating", "review"),
    default_learning_rate=1e-3,
)
NAECF = replace(
    DEEPCONN,
    name="naecf",
    fit=LazyFunction(f"{__package__}.training:fit_naecf"),
    settings=GRADIENT_SETTINGS | list_setting_keys("network", NaecfConfig),
)
