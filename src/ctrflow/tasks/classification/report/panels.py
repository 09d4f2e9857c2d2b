"""Plots of click predictions. Each `draw_` function draws on the axes that it receives."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ctrflow.arrays import FloatArray
from ctrflow.metrics.classification import ReliabilityBins
from ctrflow.report.style import GRID_COLOR, MUTED_COLOR, TEXT_COLOR
from ctrflow.tasks.classification.records import (
    SCORE_BIN_COUNT,
    EvaluatedClassifier,
    ReliabilityDiagram,
)
from ctrflow.tasks.classification.report.style import CLICK_COLOR, NON_CLICK_COLOR, get_model_style

HISTOGRAM_BIN_COUNT = 40
SCORE_LIMITS = (0.1, 0.2, 0.4, 1.0)
NORMAL_QUANTILE = 1.96
"""For two-sided 95% confidence intervals."""


def compute_score_limit(results: Sequence[EvaluatedClassifier]) -> float:
    """Return the smallest of `SCORE_LIMITS` that covers 99% of the clicks' scores."""
    counts = np.sum([result.evaluation.curves.click_scores for result in results], axis=0)
    coverage = counts.cumsum() / counts.sum()
    return next(
        limit for limit in SCORE_LIMITS if coverage[int(limit * SCORE_BIN_COUNT) - 1] >= 0.99
    )


def draw_scores(axes: Axes, result: EvaluatedClassifier, limit: float) -> None:
    """Draw the score histogram of each class from 0 to `limit`, and the decision threshold."""
    curves, threshold = result.evaluation.curves, result.evaluation.test.threshold
    histograms = ((curves.non_click_scores, NON_CLICK_COLOR), (curves.click_scores, CLICK_COLOR))
    for counts, color in histograms:
        axes.stairs(*_compute_density(counts, limit), fill=True, color=color, alpha=0.5)
    axes.axvline(threshold, color=TEXT_COLOR, linestyle="--", linewidth=1)
    axes.set_title(f"{threshold:.3f}", loc="right", fontsize=8, color=MUTED_COLOR)
    _format_score_axes(axes, limit)


def draw_combination_scores(
    axes: Axes,
    combination: EvaluatedClassifier,
    base_results: Sequence[EvaluatedClassifier],
    limit: float,
) -> None:
    """Draw the score densities of `combination` as wide lines, under those of its base models."""
    for index, result in enumerate([combination, *reversed(base_results)]):
        curves, color = result.evaluation.curves, get_model_style(result.variant.model).color
        width, alpha = (3.5, 0.5) if result is combination else (1.0, 1.0)
        for counts, line_style in ((curves.click_scores, "-"), (curves.non_click_scores, ":")):
            density, edges = _compute_density(counts, limit, HISTOGRAM_BIN_COUNT // 2)
            centers = (edges[:-1] + edges[1:]) / 2
            axes.plot(centers, density, line_style, color=color, linewidth=width, alpha=alpha)
        axes.text(
            0.98,
            0.96 - 0.11 * index,
            f"{result.variant.model} {result.evaluation.test.auroc:.4f}",
            color=color,
            transform=axes.transAxes,
            ha="right",
            va="top",
            fontsize=8,
            fontweight="bold" if result is combination else "normal",
        )
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    _format_score_axes(axes, limit)


def draw_equal_mass_reliability(axes: Axes, result: EvaluatedClassifier) -> None:
    """The axes end just above the largest value, so that low click rates are legible."""
    max_coordinate = _draw_reliability(axes, result, result.evaluation.curves.equal_mass)
    limit = min(1.05 * max_coordinate, 1.02)
    axes.set(xlim=(0, limit), ylim=(0, limit))
    axes.locator_params(nbins=3, steps=[1, 2, 5, 10])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")


def draw_equal_width_reliability(axes: Axes, result: EvaluatedClassifier) -> None:
    """Draw the reliability diagram above a histogram of its bins' row counts."""
    diagram, baseline = result.evaluation.curves.equal_width, -0.36
    _draw_reliability(axes, result, diagram)
    counts = np.array(diagram.calibrated.counts)
    edges = np.linspace(0, 1, len(counts) + 1)
    heights = 0.95 * -baseline * counts / counts.max()
    axes.stairs(baseline + heights, edges, baseline=baseline, fill=True, color=GRID_COLOR)
    for center, count in zip((edges[:-1] + edges[1:]) / 2, counts, strict=True):
        label = f"{count:,}" if count < 100_000 else f"{count / 1000:,.0f}k"
        axes.text(center, baseline + 0.02, label, rotation=90, ha="center", va="bottom", fontsize=7)
    axes.set(xlim=(0, 1), ylim=(baseline, 1.02))
    _set_unit_ticks(axes)


def draw_roc_curves(axes: Axes, results: Sequence[EvaluatedClassifier]) -> None:
    """Draw each ROC curve with a marker at its decision threshold."""
    _draw_diagonal(axes)
    for result in results:
        test = result.evaluation.test
        options = get_model_style(result.variant.model).get_line_options()
        axes.plot(*result.evaluation.curves.roc, **options, markevery=[])
        axes.plot(test.fp / (test.fp + test.tn), test.recall, **options)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    _set_unit_ticks(axes)


def _draw_reliability(
    axes: Axes, result: EvaluatedClassifier, diagram: ReliabilityDiagram
) -> float:
    """Plot click rate against mean prediction, and return the largest coordinate drawn."""
    counts, predictions, click_rates = _select_nonempty_bins(diagram.calibrated)
    lows, highs = _compute_wilson_interval(click_rates, counts)
    color = get_model_style(result.variant.model).color
    max_coordinate = max(predictions.max(), highs.max())
    add_label = partial(axes.text, 0.04, va="top", fontsize=8, transform=axes.transAxes)
    _draw_diagonal(axes)
    axes.vlines(predictions, lows, highs, color=color, linewidth=1)
    axes.plot(predictions, click_rates, "o-", color=color, markersize=3, linewidth=1.2)
    add_label(0.97, f"ECE {diagram.calibrated.error:.4f}")
    if result.evaluation.calibrator:
        raw_points = _select_nonempty_bins(diagram.raw)[1:]
        axes.plot(*raw_points, "x:", color=MUTED_COLOR, markersize=4, linewidth=0.9, zorder=1)
        add_label(0.89, f"raw {diagram.raw.error:.4f}", color=MUTED_COLOR)
        max_coordinate = max(max_coordinate, raw_points.max())
    return float(max_coordinate)


def _compute_wilson_interval(
    rates: FloatArray, counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    z = NORMAL_QUANTILE
    centers = (rates * counts + z**2 / 2) / (counts + z**2)
    margins = z * np.sqrt(rates * (1 - rates) * counts + z**2 / 4) / (counts + z**2)
    return centers - margins, centers + margins


def _select_nonempty_bins(bins: ReliabilityBins) -> FloatArray:
    """Return the effective counts, mean predictions and click rates of bins with any weight."""
    columns = np.array([bins.effective_counts, bins.mean_prediction, bins.click_rate])
    return columns[:, columns[0] > 0]


def _compute_density(
    counts: Sequence[float], limit: float, bin_count: int = HISTOGRAM_BIN_COUNT
) -> tuple[FloatArray, FloatArray]:
    """Merge the score bins below `limit` into `bin_count` bins. Return densities and edges."""
    merged = np.reshape(counts[: int(limit * SCORE_BIN_COUNT)], (bin_count, -1)).sum(axis=1)
    return merged / sum(counts) * bin_count / limit, np.linspace(0, limit, bin_count + 1)


def _draw_diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=MUTED_COLOR, linewidth=0.7, linestyle="--")


def _format_score_axes(axes: Axes, limit: float) -> None:
    ticks = [0, limit / 2, limit]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(0, limit), yticks=[])
    axes.spines["left"].set_visible(False)


def _set_unit_ticks(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([0, 0.5, 1], ["0", "0.5", "1"])
