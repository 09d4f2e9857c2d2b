"""The `fwfm` model for ctrflow. Must not import PyTorch, which only the train step has."""

from typing import Literal

from ctrflow.config.base import BaseConfig, Count
from ctrflow.tasks.classification.models.spec import FIRST_ORDER, Term, make_additive_spec
from ctrflow.tasks.model_spec import LazyFunction


class FwFMConfig(BaseConfig):
    """The recipe's settings under `network.fwfm`."""

    rank: Count | Literal["full"] = "full"


FWFM = Term(
    name="fwfm",
    build=LazyFunction("ctrflow_fwfm.layer:build_fwfm"),
    config_class=FwFMConfig,
    interaction_label="field pair weights",
)
SPEC = make_additive_spec("fwfm", [FIRST_ORDER, FWFM])
