"""The value that every task's evaluation returns to the evaluate step."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.results.model_package import ModelPackage
from ctrflow.results.records import VariantResult


class EvaluationOutput[TaskResult](NamedTuple):
    result: TaskResult
    """The task-specific record, which becomes the summary of the step's manifest."""
    variant_result: VariantResult
    predictions: pa.Table
    influences: Mapping[str, NDArray[np.float64]]
    """The test observations' influence on each metric in `variant_result.intervals`."""
    package: ModelPackage
