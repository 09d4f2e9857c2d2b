"""The ensemble step: blend the trained variants, then evaluate and save the blend as one."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ctrflow.artifacts.manifest import (
    create_atomic_directory,
    hash_json,
    read_manifest,
    write_manifest,
)
from ctrflow.config.base import BaseConfig
from ctrflow.results.records import VariantFailure, read_failure
from ctrflow.steps.attempts import run_attempt, write_failure
from ctrflow.steps.evaluate import evaluate_variant
from ctrflow.steps.variant_items import NO_ENSEMBLE
from ctrflow.tasks.registry import get_task
from ctrflow.tracking.variant_run import CurveLogger


def run_ensemble(
    task_name: str,
    variant_json: str,
    scores_directories: Sequence[Path],
    weights_directories: Sequence[Path],
    encoder_directory: Path,
    evaluation_directory: Path,
    model_directory: Path,
    metrics_artifact: Any,
    curves_artifact: Any,
) -> None:
    """The first two lists have the outputs of the train steps, each in any order."""
    output_directories = (evaluation_directory, model_directory)
    if variant_json == NO_ENSEMBLE:
        for output_directory in output_directories:
            with create_atomic_directory(output_directory) as directory:
                write_manifest(directory, BaseConfig())
        return
    task = get_task(task_name)
    variant = task.parse_variant(variant_json)

    def blend_and_evaluate() -> None:
        CurveLogger(variant.get_key())  # Creates the variant's MLflow run, as not cached.
        successful = list(
            zip(*map(_sort_successful, (scores_directories, weights_directories)), strict=True)
        )
        evaluation_directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=evaluation_directory.parent) as scratch_name:
            scores, weights = Path(scratch_name, "scores"), Path(scratch_name, "weights")
            if successful:
                task.get_ensemble_step().write_ensemble(variant, successful, weights, scores)
            else:
                error = "there is no trained variant to blend"
                write_failure(VariantFailure.from_key(variant.get_key(), error), [scores])
            input_directories = (scores, weights, encoder_directory)
            evaluate_variant(
                task,
                variant,
                input_directories,
                output_directories,
                metrics_artifact,
                curves_artifact,
            )

    run_attempt("ensemble", blend_and_evaluate, variant.get_key(), output_directories)


def _sort_successful(directories: Sequence[Path]) -> list[Path]:
    """Sort by the manifest's summary, which both outputs of a train step share."""
    successful = (directory for directory in directories if not read_failure(directory))
    return sorted(successful, key=lambda directory: hash_json(read_manifest(directory)["summary"]))
