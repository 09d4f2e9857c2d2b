"""A point estimate with its confidence interval. Imports neither NumPy nor SciPy."""

from typing import Self

from ctrflow.config.base import BaseConfig


class Estimate(BaseConfig):
    """A value with the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_margin(cls, value: float, margin: float) -> Self:
        return cls(value=value, low=value - margin, high=value + margin)
