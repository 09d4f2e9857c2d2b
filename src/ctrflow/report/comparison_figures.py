"""The figures that compare variants, which every task's report contains."""

from collections.abc import Iterator, Sequence
from functools import partial

from ctrflow.report import comparison_panels
from ctrflow.report.layout import NamedFigure, Panel, arrange_panels, compute_label_indent
from ctrflow.report.style import ModelStyleLookup
from ctrflow.results.comparison import Comparison, LeaderboardRow
from ctrflow.results.records import METRICS, VariantResult

MAX_CONFIGURATIONS = 65
"""Figures show at most this many configurations: those with the best validation metric."""
COST_TITLES = {"train_seconds": "training seconds", "parameters": "parameters"}


def draw_comparison_figures(
    comparison: Comparison, get_model_style: ModelStyleLookup
) -> Iterator[NamedFigure]:
    yield from _draw_difference_figure(comparison.leaderboard[:MAX_CONFIGURATIONS], get_model_style)
    yield from _draw_cost_figure(comparison.results, get_model_style)
    yield from _draw_settings_figure(comparison.results, get_model_style)


def _draw_difference_figure(
    rows: Sequence[LeaderboardRow], get_model_style: ModelStyleLookup
) -> Iterator[NamedFigure]:
    if len(rows) < 2:
        return
    draw = partial(comparison_panels.draw_differences, rows=rows, get_model_style=get_model_style)
    panels = [
        Panel(_format_title(metric), partial(draw, metric=metric, show_names=index == 0))
        for index, metric in enumerate(rows[0].metrics_by_seed)
    ]
    indent = compute_label_indent(row.name for row in rows)
    xlabel = "difference from the best variant"
    yield "differences", arrange_panels([panels], 0.3 + 0.19 * len(rows), xlabel, indent=indent)


def _draw_cost_figure(
    results: Sequence[VariantResult], get_model_style: ModelStyleLookup
) -> Iterator[NamedFigure]:
    draw = partial(comparison_panels.draw_cost, results=results, get_model_style=get_model_style)
    metric_title = METRICS[results[0].primary_metric].title
    panels = [
        Panel(f"Test {metric_title} by {cost_title}", partial(draw, cost_metric=cost_metric))
        for cost_metric, cost_title in COST_TITLES.items()
    ]
    yield "cost", arrange_panels([panels], 2.7)


def _draw_settings_figure(
    results: Sequence[VariantResult], get_model_style: ModelStyleLookup
) -> Iterator[NamedFigure]:
    draw = partial(
        comparison_panels.draw_metric_by_setting, results=results, get_model_style=get_model_style
    )
    grid = [
        [
            Panel(f"{_format_title(metric)} by {key}", partial(draw, key=key, metric=metric))
            for metric in results[0].intervals
        ]
        for key in _list_varied_settings(results)
    ]
    if grid:
        yield "settings", arrange_panels(grid, 2.7)


def _list_varied_settings(results: Sequence[VariantResult]) -> list[str]:
    """Return the grid axes, other than model and seed, that take more than one value."""
    values_by_key: dict[str, set[str]] = {}
    for result in results:
        for key, value in result.axes.items():
            if key not in ("model", "seed") and value is not None:
                values_by_key.setdefault(key, set()).add(str(value))
    return [key for key, values in values_by_key.items() if len(values) > 1]


def _format_title(metric: str) -> str:
    direction = "higher" if METRICS[metric].sign > 0 else "lower"
    return f"Test {METRICS[metric].title} ({direction} is better)"
