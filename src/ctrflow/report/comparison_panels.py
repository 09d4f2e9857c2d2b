"""Plots that compare variants. Each function draws on the axes that it receives."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from ctrflow.config.variant import format_setting_value
from ctrflow.report.style import TEXT_COLOR, ModelStyleLookup
from ctrflow.results.comparison import LeaderboardRow
from ctrflow.results.records import METRICS, VariantResult

TIE_OPACITY = 0.45


def draw_differences(
    axes: Axes,
    rows: Sequence[LeaderboardRow],
    metric: str,
    show_names: bool,
    get_model_style: ModelStyleLookup,
) -> None:
    """Plot each row's difference from the best variant. Ties are pale."""
    axes.axvline(0, color=TEXT_COLOR, linewidth=0.8)
    for index, row in enumerate(rows):
        style, difference = get_model_style(row.model), row.differences.get(metric)
        opacity = TIE_OPACITY if row.get_verdict(metric) == "tied" else 1
        if difference:
            bounds = [difference.low, difference.high]
            axes.plot(bounds, [index, index], color=style.color, linewidth=1.6, alpha=opacity)
        options = style.get_line_options(markersize=6, alpha=opacity)
        axes.plot(difference.value if difference else 0, index, **options)
    labels = [row.name if show_names else "" for row in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid()


def draw_cost(
    axes: Axes,
    results: Sequence[VariantResult],
    cost_metric: str,
    get_model_style: ModelStyleLookup,
) -> None:
    """Plot the primary metric against `cost_metric`, on a logarithmic axis."""
    min_cost = 1 if cost_metric == "parameters" else 1e-3
    for result in results:
        cost = max(result.metrics[cost_metric], min_cost)
        options = get_model_style(result.model).get_line_options(markersize=7)
        axes.plot(cost, result.metrics[result.primary_metric], **options)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if high > 1e4 else "{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid()


def draw_metric_by_setting(
    axes: Axes,
    results: Sequence[VariantResult],
    key: str,
    metric: str,
    get_model_style: ModelStyleLookup,
) -> None:
    """Plot each model's `metric`, averaged over seeds, against the setting `key`.

    `results` are sorted best first. A model's other settings are fixed at those of its best
    variant. A model that does not use the setting is drawn as a horizontal line.
    """
    setting_values = [result.axes[key] for result in results if result.axes.get(key) is not None]
    sorted_values = sorted(setting_values, key=_get_sort_key)
    tick_labels = list(dict.fromkeys(map(format_setting_value, sorted_values)))

    def get_other_settings(result: VariantResult) -> dict[str, object]:
        return {name: value for name, value in result.axes.items() if name not in (key, "seed")}

    best_by_model = {result.model: result for result in reversed(results)}
    for model, best in best_by_model.items():
        style, fixed_settings = get_model_style(model), get_other_settings(best)
        series = [result for result in results if get_other_settings(result) == fixed_settings]
        metric_values = np.array([result.metrics[metric] for result in series])
        if best.axes.get(key) is None:
            axes.axhline(metric_values.mean(), **style.get_line_options(marker="", linewidth=1.1))
            continue
        labels = [format_setting_value(result.axes[key]) for result in series]
        ticks = np.array([tick_labels.index(label) for label in labels])
        means = [metric_values[ticks == tick].mean() for tick in np.unique(ticks)]
        axes.plot(ticks, metric_values, ".", color=style.color, alpha=0.45, markersize=4)
        axes.plot(np.unique(ticks), means, **style.get_line_options())
    axes.set_xticks(range(len(tick_labels)), tick_labels)
    axes.grid()


def draw_learning_curves(
    axes: Axes,
    results: Sequence[VariantResult],
    attribute: str,
    get_model_style: ModelStyleLookup,
) -> None:
    """Plot one `attribute` of the validation records by epoch, and mark the best record."""
    for result in results:
        if not (history := result.training.history):
            continue
        # `val_score` is negated for metrics that are minimised.
        sign = METRICS[result.primary_metric].sign if attribute == "val_score" else 1
        axes.plot(
            [record.epoch for record in history],
            [sign * getattr(record, attribute) for record in history],
            **get_model_style(result.model).get_line_options(),
            markevery=[history.index(result.training.best_validation)],
        )
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.grid(axis="y")


def _get_sort_key(value: object) -> tuple[int, object]:
    """Order numbers before tuples of layer widths, and those before any other value."""
    if isinstance(value, int | float):
        return 0, value
    return (1, value) if isinstance(value, tuple) else (2, str(value))
