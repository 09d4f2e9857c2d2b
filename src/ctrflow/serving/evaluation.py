"""`ctrflow evaluate`: compare saved models on new labelled data, and write and log the results."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ctrflow.artifacts.manifest import write_manifest
from ctrflow.artifacts.run_directory import (
    MODELS_DIRECTORY,
    PREDICTIONS_DIRECTORY,
    RECIPE_FILE,
    REPORT_FILE,
    RESULTS_FILE,
    check_run_directory,
    export_run,
)
from ctrflow.config.base import BaseConfig, reject_url_credentials
from ctrflow.data.io.writer import write_rows
from ctrflow.errors import InputError
from ctrflow.report.template import TEMPLATE_DIRECTORY, load_template
from ctrflow.results.model_comparison import ModelComparison
from ctrflow.serving.loader import find_task, load_predictor
from ctrflow.tasks.classification.segment_metrics import build_record_batch
from ctrflow.tasks.comparison import EvaluationData, LoadedModel
from ctrflow.tasks.model_source import open_model_data
from ctrflow.tracking.evaluation_run import log_evaluation
from ctrflow.tracking.parent_run import get_or_create_experiment

MAX_MODELS = 100


def evaluate_models(
    sources: Sequence[str],
    data: Any,
    output_directory: Path,
    experiment: str,
    file_pattern: str | None = None,
    encoding: str = "utf-8",
) -> ModelComparison:
    """`data` is the path or URL of a table, or rows in memory."""
    if not 0 < len(sources) <= MAX_MODELS:
        raise InputError(f"evaluate takes 1 to {MAX_MODELS} models, not {len(sources):,}")
    if any((output_directory / name).exists() for name in (MODELS_DIRECTORY, RECIPE_FILE)):
        raise InputError(f"{output_directory} holds a training run; choose another --out")
    check_run_directory(output_directory)
    data_name = "rows in memory"
    if isinstance(data, str | Path):
        data_name = Path(reject_url_credentials(str(data))).name
    with ExitStack() as stack:
        models, source_by_name = _load_models(sources, stack)
        experiment_id = get_or_create_experiment(experiment)
        task = find_task(next(iter(models.values())).directory)
        comparison = task.compare_models(models, EvaluationData(data, file_pattern, encoding))
    results = [
        record | {"source": source_by_name[record["variant"]]}
        for record in comparison.build_results()
    ]
    tables = {RESULTS_FILE: results, **comparison.tables}
    template_path = comparison.template_path or TEMPLATE_DIRECTORY / "evaluation.html"
    page = load_template(template_path.parent, template_path.name).render(
        comparison=comparison, results=results, data_name=data_name
    )
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        (directory / REPORT_FILE).write_text(page, encoding="utf-8")
        for name, records in tables.items():
            if records:
                write_rows([build_record_batch(records)], directory / name)
        logged_paths = sorted(directory.iterdir())
        (directory / PREDICTIONS_DIRECTORY).mkdir()
        for name, measurement in comparison.measurements.items():
            path = directory / PREDICTIONS_DIRECTORY / f"{name}.parquet"
            pq.write_table(measurement.predictions, path)
        write_manifest(directory, BaseConfig())
        export_run(directory, {}, output_directory)
        parameters = {"data": data_name, "rows": comparison.row_count, "dates": comparison.dates}
        log_evaluation(experiment_id, f"evaluate {data_name}", parameters, results, logged_paths)
    return comparison


def _load_models(
    sources: Sequence[str], stack: ExitStack
) -> tuple[dict[str, LoadedModel[Any]], dict[str, str]]:
    """Return the models and their sources by name. A repeated name gets the model's position."""
    directories = [stack.enter_context(open_model_data(source)) for source in sources]
    models, source_by_name = {}, {}
    for position, (source, directory) in enumerate(zip(sources, directories, strict=True), start=1):
        if directory.name != directories[0].name:
            raise InputError(
                f"the models must have one type, but that of {sources[0]} is "
                f"'{directories[0].name}' and that of {source} is '{directory.name}'"
            )
        model = load_predictor(directory)
        name = f"{model.name}-{position}" if model.name in models else model.name
        models[name], source_by_name[name] = LoadedModel(model, directory), source
    return models, source_by_name
