"""The settings under `network.gbdt`. Does not import PyTorch."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from ctrflow.config.base import BaseConfig, Count
from ctrflow.config.training import Auto

MAX_LEAVES = 31
"""A tree's leaves are the bits of an int32."""


class GbdtConfig(BaseConfig):
    max_trees: Annotated[Count, Field(le=20_000)] = 2000
    learning_rate: PositiveFloat | Auto = "auto"
    leaves: Annotated[Count, Field(ge=2, le=MAX_LEAVES)] | Auto = "auto"
    min_leaf_rows: Count | Auto = "auto"
    l2: NonNegativeFloat = 10.0
    feature_fraction: Annotated[float, Field(gt=0, le=1)] = 0.3
    max_crosses: Annotated[int, Field(ge=0, le=1000, strict=True)] = 48
