"""The column names of stored data sets, and their label counts."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from ctrflow.config.base import BaseConfig

ROW = "row"
LABEL = "label"
SPLIT = "split"
WEIGHT = "weight"
TIME = "time"
GROUP = "group"
KEY = "key"
LOGIT = "logit"
PROBABILITY = "probability"
PREDICTION = "prediction"
BASE_MODEL_DIRECTORY = "base_model"
"""In a sample and an encoded data set: the files of the model of `train.warm_start`."""
SPLITS = ("train", "val", "test")
KEY_SEPARATOR = "\x1f"
"""Joins the parts of a composite key."""


def get_feature_column(name: str) -> str:
    """Return the stored name of a feature. The prefix avoids a collision with the names above."""
    return f"x:{name}"


def get_label_column(name: str) -> str:
    """Return the stored name of a column in `columns.auxiliary_labels`."""
    return f"{LABEL}:{name}"


def get_logit_column(name: str) -> str:
    """Return the stored name of the logits of an auxiliary label."""
    return f"{LOGIT}:{name}"


def get_probability_column(name: str) -> str:
    """Return the name of the output column of an auxiliary label."""
    return f"{PROBABILITY}_{name}"


def get_id_column(name: str) -> str:
    """Return the stored name of a column in `columns.ids`."""
    return f"id:{name}"


def get_segment_column(name: str) -> str:
    """Return the stored name of a column in `evaluate.segments`."""
    return f"segment:{name}"


class LabelCounts(BaseConfig):
    total: int
    clicks: int
    non_clicks: int
    ratio: float
    """Clicks divided by total."""

    @classmethod
    def from_labels(cls, labels: NDArray[np.int8]) -> Self:
        total, clicks = len(labels), int(np.count_nonzero(labels))
        return cls(total=total, clicks=clicks, non_clicks=total - clicks, ratio=clicks / total)

    def __add__(self, other: Self) -> Self:
        total, clicks = self.total + other.total, self.clicks + other.clicks
        return type(self)(
            total=total, clicks=clicks, non_clicks=total - clicks, ratio=clicks / total
        )
