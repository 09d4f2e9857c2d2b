"""The task-independent description of a saved model: its files, signature and requirements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctrflow.config.base import BaseConfig

DATA_DIRECTORY = "data"
"""The directory of an MLflow model whose only subdirectory holds ctrflow's files."""


@dataclass(frozen=True)
class ModelPackage:
    predictor_type: str
    """The name of that subdirectory, which selects the predictor class."""
    card: BaseConfig
    """The summary of the saved model's manifest."""
    encoder_directory: Path
    """Its files are saved beside the weights."""
    required_columns: Sequence[str]
    optional_columns: Sequence[str]
    output_types: Mapping[str, str]
    """The MLflow type of each output column."""
    input_example: Sequence[Mapping[str, Any]]
    predict_parameters: Mapping[str, int] = field(default_factory=dict)
    """The keyword parameters of `predict`, with their defaults."""
    pinned_requirements: Sequence[str] = ()
    """Distributions needed in addition to every model's, pinned to their installed versions."""
    unpinned_requirements: Sequence[str] = ()
    """Additional distributions that may not be installed where the evaluate step runs."""
