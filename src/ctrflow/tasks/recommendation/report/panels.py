"""Plots of recommenders' results. Each `draw_` function draws on the axes that it receives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ctrflow.metrics.estimate import Estimate
from ctrflow.report.style import MUTED_COLOR, TEXT_COLOR, ModelStyle
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.tasks.recommendation.records import Result, UserGains

POPULARITY_BIN_LABELS = ("most niche 10%", "next 40%", "next 40%", "most mainstream 10%")
ERROR_BIN_LABELS = ("lowest error 10%", "next 40%", "next 40%", "highest error 10%")
RECALL_CUTOFFS = (1, 5, 10, 20, 50, 100)
SERIES_SPACING = 0.06
"""The horizontal distance between the error bars of one bin, as a fraction of the bin's width."""


def get_model_style(model: str) -> ModelStyle:
    return ModelStyle.from_registry(MODELS, model)


def draw_metric_by_popularity(axes: Axes, results: Sequence[Result]) -> None:
    for index, result in enumerate(results):
        offset = SERIES_SPACING * (index - (len(results) - 1) / 2)
        options = get_model_style(result.variant.model).get_line_options()
        _draw_estimates(axes, result.evaluation.by_item_popularity, offset, options)
    axes.set_xticks(range(len(POPULARITY_BIN_LABELS)), POPULARITY_BIN_LABELS, fontsize=7.5)


def draw_user_gains(axes: Axes, gains: UserGains, model: str) -> None:
    style = get_model_style(model)
    raw_options = style.get_line_options(color=MUTED_COLOR, markerfacecolor="white")
    axes.axhline(0, color=TEXT_COLOR, linewidth=0.8)
    _draw_estimates(axes, gains.raw, -SERIES_SPACING / 2, raw_options)
    _draw_estimates(axes, gains.corrected, SERIES_SPACING / 2, style.get_line_options())
    axes.set_xticks(range(len(ERROR_BIN_LABELS)), ERROR_BIN_LABELS, fontsize=7.5)


def draw_long_tail(axes: Axes, results: Sequence[Result]) -> None:
    for result in results:
        appearances = np.array(result.evaluation.long_tail)
        quantiles = (np.arange(len(appearances)) + 0.5) / len(appearances)
        options = get_model_style(result.variant.model).get_line_options(marker="")
        axes.plot(quantiles, appearances, **options)
    axes.set_yscale("symlog", linthresh=0.1)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.grid()


def draw_recall_by_cutoff(axes: Axes, results: Sequence[Result]) -> None:
    for result in results:
        recalls = [result.evaluation.intervals[f"recall_at_{k}"].value for k in RECALL_CUTOFFS]
        axes.plot(recalls, **get_model_style(result.variant.model).get_line_options())
    axes.set_xticks(range(len(RECALL_CUTOFFS)), map(str, RECALL_CUTOFFS))
    axes.grid()


def draw_staleness(axes: Axes, results: Sequence[Result]) -> None:
    """Draw each model's staleness curves. All but the first, the selected model's, are pale."""
    for result in results:
        minutes, curves = result.variant.evaluate.staleness_minutes, result.diagnostics.staleness
        style = get_model_style(result.variant.model)
        for index, curve in enumerate(curves):
            is_selected = index == 0
            overrides = {} if is_selected else {"alpha": 0.4, "linestyle": "--"}
            axes.plot(minutes, curve.test, **style.get_line_options(**overrides))
            if len(curves) > 1:
                axes.annotate(
                    f"skip_minutes={curve.skip_minutes:g}",
                    xy=(minutes[-1], curve.test[-1]),
                    xytext=(-2, 5 if is_selected else -11),
                    textcoords="offset points",
                    ha="right",
                )
    axes.set_ylim(bottom=0)
    axes.grid()


def _draw_estimates(
    axes: Axes, estimates: Sequence[Estimate | None], offset: float, line_options: dict[str, Any]
) -> None:
    """Draw one point with an error bar per bin, skipping bins whose estimate is None."""
    points = {index + offset: estimate for index, estimate in enumerate(estimates) if estimate}
    positions = list(points)
    lows = [estimate.low for estimate in points.values()]
    highs = [estimate.high for estimate in points.values()]
    axes.plot(positions, [estimate.value for estimate in points.values()], **line_options)
    axes.vlines(positions, lows, highs, color=line_options["color"], linewidth=1)
    axes.set_xlim(-0.5, len(estimates) - 0.5)
    axes.grid(axis="y")
