"""The evaluate step: compute a variant's metrics, plot them, export the model and log the run."""

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ctrflow.artifacts.manifest import create_atomic_directory, write_manifest
from ctrflow.config.variant import BaseVariant
from ctrflow.data.schema import LABEL, SPLIT
from ctrflow.results.evaluation_output import EvaluationOutput
from ctrflow.results.records import (
    FIGURES_DIRECTORY,
    INFLUENCES_FILE,
    MODEL_DIRECTORY,
    PREDICTIONS_FILE,
    VariantResult,
    read_failure,
)
from ctrflow.steps.attempts import run_attempt, write_failure
from ctrflow.tasks.base import EvaluateStep, Task
from ctrflow.tasks.registry import get_task
from ctrflow.tracking.export import save_model
from ctrflow.tracking.variant_run import finish_variant_run


def run_evaluation(
    task_name: str,
    variant_json: str,
    scores_directory: Path,
    weights_directory: Path,
    encoder_directory: Path,
    evaluation_directory: Path,
    model_directory: Path,
    metrics_artifact: Any,
    curves_artifact: Any,
) -> None:
    """Evaluate and save a trained variant, or copy the train step's failure to both outputs.

    The artifacts are KFP's Metrics and ClassificationMetrics, which the Kubeflow UI displays.
    """
    task = get_task(task_name)
    variant = task.parse_variant(variant_json)
    inputs = (scores_directory, weights_directory, encoder_directory)
    outputs = (evaluation_directory, model_directory)
    run_step = partial(
        evaluate_variant, task, variant, inputs, outputs, metrics_artifact, curves_artifact
    )
    run_attempt("evaluate", run_step, variant.get_key(), outputs)


def evaluate_variant(
    task: Task[Any],
    variant: BaseVariant,
    input_directories: tuple[Path, Path, Path],
    output_directories: tuple[Path, Path],
    metrics_artifact: Any,
    curves_artifact: Any,
) -> None:
    """Make one attempt. The directories are in the order of `run_evaluation`'s arguments."""
    scores_directory, weights_directory, encoder_directory = input_directories
    evaluation_directory, model_directory = output_directories
    if failure := read_failure(scores_directory):
        write_failure(failure, output_directories)
    else:
        step = task.get_evaluate_step()
        output = step.evaluate_scores(scores_directory, encoder_directory, variant)
        _write_evaluation(step, output, evaluation_directory)
        _write_model(output, weights_directory, model_directory)
        _log_metrics(output.variant_result, metrics_artifact)
        if step.log_curves:
            step.log_curves(output.result, curves_artifact)
    finish_variant_run(evaluation_directory, model_directory, has_training_failed=bool(failure))


def _write_evaluation(
    step: EvaluateStep[Any, Any], output: EvaluationOutput[Any], output_directory: Path
) -> None:
    result, variant_result, predictions, influences, _ = output
    with create_atomic_directory(output_directory) as directory:
        variant_result.write(directory)
        pq.write_table(predictions, directory / PREDICTIONS_FILE, use_dictionary=[SPLIT, LABEL])
        pq.write_table(pa.table(influences), directory / INFLUENCES_FILE, use_dictionary=False)
        (directory / FIGURES_DIRECTORY).mkdir()
        step.draw_figures(result, directory / FIGURES_DIRECTORY)
        write_manifest(directory, result)


def _write_model(
    output: EvaluationOutput[Any], weights_directory: Path, output_directory: Path
) -> None:
    with create_atomic_directory(output_directory) as directory:
        save_model(
            output.package, output.variant_result, weights_directory, directory / MODEL_DIRECTORY
        )
        write_manifest(directory, output.variant_result)


def _log_metrics(variant_result: VariantResult, artifact: Any) -> None:
    for name, value in variant_result.metrics.items():
        artifact.log_metric(name, value)
    artifact.metadata["display_name"] = variant_result.name
