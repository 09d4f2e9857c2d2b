"""The `ctrflow evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctrflow.cli.options import DATA_HELP, EncodingOption, FilePatternOption
from ctrflow.runners.gc_freeze import freeze_gc


def evaluate(
    models: Annotated[
        list[str],
        Argument(help="Model directories, run directories (their best variants) or models:/ URIs."),
    ],
    data: Annotated[str, Option(metavar="PATH", help=DATA_HELP)],
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="The output directory; by default runs/evaluate-TIME."),
    ] = None,
    experiment: Annotated[str, Option(metavar="NAME", help="The MLflow experiment.")] = "ctrflow",
    file_pattern: FilePatternOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Compare saved models of one task on new labelled data."""
    with freeze_gc():
        from ctrflow.artifacts.run_directory import (
            REPORT_FILE,
            RESULTS_FILE,
            get_default_run_directory,
        )
        from ctrflow.config.data import normalize_encoding
        from ctrflow.serving.evaluation import evaluate_models

    output_directory = output_directory or get_default_run_directory("evaluate")
    comparison = evaluate_models(
        models, data, output_directory, experiment, file_pattern, normalize_encoding(encoding)
    )
    for note in comparison.notes:
        print(f"note: {note}")
    print(f"Evaluated {comparison.description}")
    titles = comparison.compared_metrics | dict(comparison.terminal_metrics)
    name_width = max(map(len, comparison.measurements))
    for record in comparison.build_results():
        metrics = "  ".join(f"{title} {record[key]:.4f}" for key, title in titles.items())
        print(f"  {record['variant']:{name_width}}  {metrics}  {record['verdict']}")
    if comparison.drifted_fields:
        print(f"Drifted  {', '.join(comparison.drifted_fields)}")
    print(f"Report   {output_directory / REPORT_FILE}\nResults  {output_directory / RESULTS_FILE}")
