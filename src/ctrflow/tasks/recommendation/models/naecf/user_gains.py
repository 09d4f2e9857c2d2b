"""Measure for which users NAECF has a lower error than DeepCoNN."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.arrays import FloatArray
from ctrflow.data.io.partitions import read_part
from ctrflow.data.schema import PREDICTION, SPLIT
from ctrflow.metrics.intervals import estimate_mean
from ctrflow.results.records import PREDICTIONS_FILE
from ctrflow.tasks.recommendation.metrics import (
    assign_percentile_bins,
    average_by_user,
    compute_bin_means,
    encode_users,
)
from ctrflow.tasks.recommendation.models.naecf.spec import NAECF
from ctrflow.tasks.recommendation.records import Result, UserGains
from ctrflow.tasks.recommendation.schema import RATING

BINNING_PREDICTION = "binning_prediction"
"""The column of the independent DeepCoNN. It is NaN for users who are excluded from the gains."""
BASELINE_PREDICTION = "baseline_prediction"
"""The column of the DeepCoNN with NAECF's seed. It exists only without a `baseline_name`."""


def add_user_gains(result: Result, evaluation_directories: Mapping[str, Path]) -> Result:
    """Return `result`, with `diagnostics.gains` if it is NAECF's and its baseline did not fail.

    `evaluation_directories` has those of the successful variants, by name.
    """
    variant = result.variant
    baseline_name = variant.baseline_name or variant.name
    if variant.model != NAECF.name or baseline_name not in evaluation_directories:
        return result
    predictions = _read_test_predictions(evaluation_directories[variant.name])
    if variant.baseline_name:
        # All variants of a run predict the same rows, in source order.
        baseline = _read_test_predictions(evaluation_directories[baseline_name])
        predictions = predictions.append_column(BASELINE_PREDICTION, baseline[PREDICTION])
    users, ratings = encode_users(predictions), predictions[RATING].to_numpy()
    user_errors = np.sqrt(
        [
            average_by_user(users, (predictions[column].to_numpy() - ratings) ** 2)
            for column in (BINNING_PREDICTION, BASELINE_PREDICTION, PREDICTION)
        ]
    )
    gains = compute_user_gains(*user_errors[:, ~np.isnan(user_errors[0])])
    diagnostics = result.diagnostics.model_copy(update={"gains": gains})
    return result.model_copy(update={"diagnostics": diagnostics})


def compute_user_gains(
    binning_errors: FloatArray, baseline_errors: FloatArray, model_errors: FloatArray
) -> UserGains:
    """Compare each user's RMSE under the model with those under two independent DeepCoNNs.

    Users are binned by `binning_errors`. By regression to the mean, any other run appears to
    gain in the worst bin; the corrected gain is relative to `baseline_errors`, which has the
    same bias. The overall gain weights the bins by their sizes, as in the paper.
    """
    bins = assign_percentile_bins(binning_errors)
    return UserGains(
        raw=compute_bin_means("gain", binning_errors - model_errors, bins),
        corrected=compute_bin_means("gain", baseline_errors - model_errors, bins),
        overall=estimate_mean("gain", baseline_errors - model_errors),
    )


def _read_test_predictions(evaluation_directory: Path) -> pa.Table:
    return read_part(evaluation_directory / PREDICTIONS_FILE).filter(pc.field(SPLIT) == "test")
