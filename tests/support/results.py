"""Factories for the outputs of the evaluate step, without training a model."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ctrflow.artifacts.manifest import write_manifest
from ctrflow.config.variant import VariantKey
from ctrflow.metrics.estimate import Estimate
from ctrflow.results.leaderboard import compare_variants
from ctrflow.results.records import INFLUENCES_FILE, TrainingSummary, VariantResult


def make_key(model, seed=0, **settings):
    configuration = "-".join([model, *(f"{key}={value}" for key, value in settings.items())])
    return VariantKey(
        name=f"{configuration}-s{seed}",
        configuration=configuration,
        model=model,
        axes={"model": model, "seed": seed, **settings},
    )


def make_result(model, val_rmse=1.0, rmse=1.0, *, seed=0, history=(), **settings):
    """Build a result whose primary metric, RMSE, is minimised and is not the first interval."""
    training = TrainingSummary(
        history=list(history),
        parameter_count=1000,
        train_rows=600,
        train_seconds=3.0,
        resolved_hyperparameters={},
    )
    test_metrics = {"mae": 0.5, "rmse": rmse}
    return VariantResult(
        **dict(make_key(model, seed, **settings)),
        training=training,
        metrics=test_metrics | {"val_rmse": val_rmse} | training.get_metrics(),
        intervals={name: Estimate.from_margin(value, 0.1) for name, value in test_metrics.items()},
        primary_metric="rmse",
        constant_difference=Estimate.from_margin(rmse - 2, 0.1),
    )


def write_evaluations(results, directory):
    """Write an evaluate output per result, and return the directories by variant name.

    A difference between two single variants has a standard error of about 0.014.
    """
    rng = np.random.default_rng(0)
    directory_by_name = {result.name: directory / result.name for result in results}
    for result in results:
        output_directory = directory_by_name[result.name]
        output_directory.mkdir()
        result.write(output_directory)
        influences = {metric: rng.choice([-1e-3, 1e-3], 100) for metric in result.intervals}
        pq.write_table(pa.table(influences), output_directory / INFLUENCES_FILE)
        write_manifest(output_directory, result)
    return directory_by_name


def compare_results(results, directory, missing_variants=()):
    keys = [make_key(**result.axes) for result in results]
    return compare_variants([*keys, *missing_variants], write_evaluations(results, directory))
