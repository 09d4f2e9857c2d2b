"""Select and arrange the panels of the recommenders' figures."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ctrflow.report.comparison_panels import draw_learning_curves
from ctrflow.report.layout import NamedFigure, Panel, arrange_panels, save_variant_figure
from ctrflow.results.records import METRICS
from ctrflow.tasks.recommendation.records import Result
from ctrflow.tasks.recommendation.report import panels


def draw_figures(results: Sequence[Result]) -> Iterator[NamedFigure]:
    """Yield the report's figures for `results`, which has one variant per model."""
    for name, row in _build_panel_rows(results).items():
        yield name, arrange_panels([row], 2.7)


def draw_variant_figures(result: Result, output_directory: Path) -> None:
    """Save the figure of one variant's MLflow run: the first panel of each report figure."""
    save_variant_figure([row[0] for row in _build_panel_rows([result]).values()], output_directory)


def _build_panel_rows(results: Sequence[Result]) -> dict[str, list[Panel]]:
    """Return the panels of each figure that applies to `results`, by figure name."""
    metric_title = METRICS[results[0].evaluation.primary_metric].title
    rows = {
        "popularity": [
            Panel(
                f"Test {metric_title} by users' mean item popularity",
                partial(panels.draw_metric_by_popularity, results=results),
            )
        ]
    }
    if results[0].evaluation.long_tail:
        rows["long_tail"] = [
            Panel(
                "Appearances per item in the top 100",
                partial(panels.draw_long_tail, results=results),
            ),
            Panel("Recall by list length", partial(panels.draw_recall_by_cutoff, results=results)),
        ]
    if any(result.diagnostics.staleness for result in results):
        draw = partial(panels.draw_staleness, results=results)
        rows["staleness"] = [Panel("Test Recall@20 by minutes withheld", draw)]
    for result in results:
        if gains := result.diagnostics.gains:
            draw = partial(panels.draw_user_gains, gains=gains, model=result.variant.model)
            rows["gains"] = [Panel("Reduction in per-user RMSE", draw)]
    if with_history := [result for result in results if result.training.history]:
        draw = partial(
            draw_learning_curves,
            results=[result.to_variant_result() for result in with_history],
            get_model_style=panels.get_model_style,
        )
        rows["learning"] = [
            Panel(f"Validation {metric_title} by epoch", partial(draw, attribute="val_score")),
            Panel("Training loss by epoch", partial(draw, attribute="train_loss")),
        ]
    return rows
