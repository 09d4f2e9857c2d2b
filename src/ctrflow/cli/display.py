"""Terminal output of `ctrflow run` and `ctrflow step`: live progress and the results table."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

from ctrflow.artifacts.manifest import read_manifest
from ctrflow.artifacts.run_directory import (
    MODELS_DIRECTORY,
    REPORT_FILE,
    RESULTS_FILE,
    TUNED_RECIPE_FILE,
)
from ctrflow.results.comparison import Comparison
from ctrflow.results.records import METRICS, VariantResult, read_failure, read_variant_result
from ctrflow.runners.job import JobId, list_artifacts
from ctrflow.runners.spec_parser import NamedValues

DEFAULT_REPORTED_STEPS = frozenset(
    {"sample", "split", "preprocess", "fit", "merge", "evaluate", "ensemble", "report", "refit"}
)
HEARTBEAT_SECONDS = 30
"""If stdout is not a terminal, a progress line is printed after this long without output."""
MIN_NAME_WIDTH, MAX_NAME_WIDTH = 16, 40
TABLE_METRIC_COUNT = 3


class ProgressDisplay:
    """Shows a progress bar for each running job, and a status line for each finished one.

    Only jobs of `reported_steps` and failed variants get a status line.
    """

    def __init__(self, reported_steps: Collection[str] = DEFAULT_REPORTED_STEPS) -> None:
        self._reported_steps = reported_steps
        self._console = _create_console()
        self._progress = Progress(
            TextColumn("  {task.description}", markup=False),
            BarColumn(bar_width=24),
            TimeElapsedColumn(),
            TextColumn("{task.fields[message]}", markup=False),
            console=self._console,
            auto_refresh=False,  # Automatic refresh starts a thread, and this process forks.
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._bar_ids: dict[JobId, TaskID] = {}
        self._start_times: dict[str, float] = {}
        self._last_print_time = time.monotonic()
        self._name_width = MIN_NAME_WIDTH
        self._variant_count = self._variant_line_count = 0

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._progress.stop()

    def on_run_start(self, variant_names: Sequence[str]) -> None:
        self._variant_count = len(variant_names)
        self._name_width = min(max(MIN_NAME_WIDTH, *map(len, variant_names)), MAX_NAME_WIDTH)

    def on_job_start(self, job_id: JobId) -> None:
        self._remove_bar(job_id)  # A retried job starts twice.
        self._start_times.setdefault(_get_line_name(job_id), time.monotonic())
        label = _get_bar_label(job_id)
        self._bar_ids[job_id] = self._progress.add_task(label, total=None, message="")

    def on_job_progress(self, job_id: JobId, message: str, fraction: float | None) -> None:
        if job_id not in self._bar_ids:  # A container's last lines can arrive after it has exited.
            return
        self._progress.update(
            self._bar_ids[job_id],
            total=None if fraction is None else 1,
            completed=fraction,
            message=message,
            refresh=True,
        )
        idle_seconds = time.monotonic() - self._last_print_time
        if not self._console.is_terminal and idle_seconds > HEARTBEAT_SECONDS:
            self._print_line(f"  {_get_bar_label(job_id)}: {message}")

    def on_job_finish(self, job_id: JobId, outputs: NamedValues) -> None:
        self._remove_bar(job_id)
        if job_id.step_name not in self._reported_steps:
            return
        artifacts = list_artifacts(outputs)
        if _is_result_row(job_id) and read_failure(artifacts[0]):
            self._print_status(job_id, "failed", succeeded=False)
        elif "evaluation" in outputs:
            result = read_variant_result(outputs["evaluation"])
            assert isinstance(result, VariantResult)
            self._print_variant_status(job_id, result)
        else:
            notes = [read_manifest(artifact).get("note", "") for artifact in artifacts]
            self._print_status(job_id, "".join(notes))

    def on_job_failure(self, job_id: JobId, error: str) -> None:
        self._remove_bar(job_id)
        if job_id.variant_name:
            self._print_status(job_id, "failed", succeeded=False)

    def _print_variant_status(self, job_id: JobId, result: VariantResult) -> None:
        """Print the validation score, the training step's implementation and any fallback."""
        score = f"validation {METRICS[result.primary_metric].title} {result.val_score:.4f}"
        hyperparameters = result.training.resolved_hyperparameters
        implementation = hyperparameters.get("step")
        self._print_status(job_id, f"{score}  {implementation}" if implementation else score)
        if limit := result.training.exhausted_limit:
            self._print_line(f"   still improving when it reached {limit}", "yellow")
        if implementation and (reason := hyperparameters.get("step_fallback")):
            self._print_line(f"   warning: {reason}", "yellow")

    def _print_status(self, job_id: JobId, detail: str, succeeded: bool = True) -> None:
        name = _get_line_name(job_id)
        if name in self._start_times:
            duration = f"{time.monotonic() - self._start_times[name]:.1f} s"
        else:
            duration = "cached" if succeeded else ""
        if _is_result_row(job_id):
            self._variant_line_count += 1
            detail = f"{self._variant_line_count}/{self._variant_count}  {detail}"
        status, style = ("ok", None) if succeeded else ("!!", "red")
        line = f"{status} {name:<{self._name_width}} {duration:>8}  {detail}"
        self._print_line(line.rstrip(), style)

    def _remove_bar(self, job_id: JobId) -> None:
        if job_id in self._bar_ids:
            self._progress.remove_task(self._bar_ids.pop(job_id))
            self._progress.refresh()

    def _print_line(self, line: str, style: str | None = None) -> None:
        self._last_print_time = time.monotonic()
        self._console.print(line, style=style)


def print_results(comparison: Comparison, output_directory: Path) -> None:
    """Print the results table, and the paths of the files in `output_directory`."""
    console = _create_console()
    best = comparison.results[0] if comparison.results else None
    if best and not best.beats_constant:
        console.print(
            f"\nwarning: the best variant, {best.name}, is not significantly better than a "
            f"constant prediction: {best.describe_constant_difference()}",
            style="bold red",
        )
    if best:
        console.print(_build_results_table(comparison), soft_wrap=False)
    console.print(f"\nReport   {output_directory / REPORT_FILE}")
    console.print(f"Results  {output_directory / RESULTS_FILE}")
    if any(result.training.trials for result in comparison.results):
        console.print(f"Tuned    {output_directory / TUNED_RECIPE_FILE}")
    if best:
        console.print(f"Model    {output_directory / MODELS_DIRECTORY / best.name}")


def _create_console() -> Console:
    # Paths and names come from users, so they must not be interpreted as markup.
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _is_result_row(job_id: JobId) -> bool:
    return bool(job_id.variant_name) or job_id.step_name == "ensemble"


def _get_line_name(job_id: JobId) -> str:
    """Return the name on a job's status line. The steps of one variant share a line."""
    return job_id.variant_name or job_id.step_name


def _get_bar_label(job_id: JobId) -> str:
    return f"{job_id.step_name} {job_id.variant_name or ''}".strip()


def _build_results_table(comparison: Comparison) -> Table:
    best = comparison.results[0]
    other_metrics = [name for name in METRICS if name in best.metrics]
    metric_names = list(dict.fromkeys([*best.intervals, *other_metrics]))[:TABLE_METRIC_COUNT]
    # Each column has a key in results.csv, a heading and a format specification.
    columns = [
        (f"val_{best.primary_metric}", "val", ".4f"),
        *((name, METRICS[name].title, ".4f") for name in metric_names),
        ("train_seconds", "seconds", ",.1f"),
        ("verdict", "verdict", ""),
    ]
    caption = f"Test metrics, ranked by validation {METRICS[best.primary_metric].title} (val)"
    table = Table(box=box.SIMPLE_HEAD, caption=caption, collapse_padding=True)
    table.add_column("variant", overflow="fold")
    for _, heading, _ in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    successful_rows = comparison.to_csv_rows()[: len(comparison.results)]
    for rank, row in enumerate(successful_rows):
        cells = [format(row[key], format_spec) for key, _, format_spec in columns]
        table.add_row(row["variant"], *cells, style="bold" if rank == 0 else None)
    return table
