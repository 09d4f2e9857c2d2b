"""Select and arrange the panels of the click models' figures."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path

from matplotlib.axes import Axes

from ctrflow.report.comparison_figures import MAX_CONFIGURATIONS
from ctrflow.report.comparison_panels import draw_learning_curves
from ctrflow.report.layout import (
    NamedFigure,
    Panel,
    PanelGrid,
    arrange_panels,
    compute_label_indent,
    save_variant_figure,
    wrap_panels,
)
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.models.registry import MODELS
from ctrflow.tasks.classification.records import EvaluatedClassifier
from ctrflow.tasks.classification.report import field_panels, panels
from ctrflow.tasks.classification.report.style import get_model_style

LEARNING_CURVE_TITLES = {
    "val_score": "Validation AUROC",
    "val_loss": "Validation log loss",
    "train_loss": "Training log loss",
}
SCORE_LABEL = "predicted probability"
RELIABILITY_DIAGRAMS = {
    "reliability": panels.draw_equal_mass_reliability,
    "equal_width_reliability": panels.draw_equal_width_reliability,
}

Results = Sequence[EvaluatedClassifier]


def select_best(
    results: Results, key: Callable[[Variant], Hashable] = attrgetter("display_model_name")
) -> list[EvaluatedClassifier]:
    """Return the best result for each value of `key`, ordered by model and embedding size.

    `results` are sorted best first. At most `MAX_CONFIGURATIONS` are returned.
    """
    best_by_key: dict[Hashable, EvaluatedClassifier] = {}
    for result in results:
        best_by_key.setdefault(key(result.variant), result)
    return sorted(list(best_by_key.values())[:MAX_CONFIGURATIONS], key=_get_display_order)


def draw_figures(results: Results) -> Iterator[NamedFigure]:
    """Yield the report's figures for `results`, which are sorted best first."""
    yield from draw_importance_figure(results)
    yield from _draw_interaction_figure(results)

    score_limit = panels.compute_score_limit(results)
    best_seeds = select_best(results, attrgetter("configuration"))
    score_grid = _build_model_grid(best_seeds, partial(panels.draw_scores, limit=score_limit))
    yield "scores", arrange_panels(score_grid, 1.1, SCORE_LABEL)
    for name, draw in RELIABILITY_DIAGRAMS.items():
        yield name, arrange_panels(_build_model_grid(best_seeds, draw), 1.9, SCORE_LABEL)

    best_per_size = select_best(results, attrgetter("model", "embedding_dim"))
    yield from _draw_curve_figures(best_per_size)
    yield from _draw_combination_figure(best_per_size, score_limit)


def draw_importance_figure(results: Results) -> Iterator[NamedFigure]:
    """Yield the heat map of permutation importance, if any result has an explanation."""
    explanations = {
        result.variant.name: result.explanation
        for result in select_best(results)
        if result.explanation
    }
    if not explanations:
        return
    panel = Panel(
        "Increase in log loss when the field is shuffled, in thousandths",
        partial(field_panels.draw_importance, explanations=explanations),
    )
    figure = arrange_panels(
        [[panel]],
        0.23 * len(explanations),
        indent=compute_label_indent(explanations),
        label_margin=field_panels.compute_label_margin(explanations.values()),
    )
    yield "importance", figure


def draw_variant_figures(result: EvaluatedClassifier, output_directory: Path) -> None:
    """Save the figure of one variant's MLflow run."""
    score_limit = panels.compute_score_limit([result])
    variant_panels = [
        Panel(
            "Scores of clicks (orange) and non-clicks",
            partial(panels.draw_scores, result=result, limit=score_limit),
        ),
        Panel(
            "Click rate by predicted probability",
            partial(panels.draw_equal_mass_reliability, result=result),
        ),
        Panel("ROC", partial(panels.draw_roc_curves, results=[result])),
    ]
    if result.training.history:
        title = "Validation AUROC by epoch"
        variant_panels.append(_build_learning_panel(title, [result], "val_score"))
    save_variant_figure(variant_panels, output_directory)


def _draw_interaction_figure(results: Results) -> Iterator[NamedFigure]:
    interaction_panels, explanations = [], []
    for result in select_best(results):
        if (explanation := result.explanation) is None:
            continue
        explanations.append(explanation)
        spec = MODELS[result.variant.model]
        for term in explanation.interactions:
            label = spec.get_term(term).interaction_label if term in spec.term_names else term
            draw = partial(field_panels.draw_interactions, explanation=explanation, term=term)
            interaction_panels.append(Panel(f"{result.variant.name}: {label}", draw))
    if interaction_panels:
        margin = field_panels.compute_label_margin(explanations)
        grid, height = wrap_panels(interaction_panels, 2), 5.3 - max(margin, 0.65)
        yield "interactions", arrange_panels(grid, height, label_margin=margin)


def _draw_curve_figures(results: Results) -> Iterator[NamedFigure]:
    """Yield ROC and learning curves by embedding size. Models without one are in every panel."""
    sizes = sorted({size for result in results if (size := result.variant.embedding_dim)})
    results_by_size = {
        size: [result for result in results if result.variant.embedding_dim in (size, None)]
        for size in sizes
    }
    roc_panels = [
        Panel(f"embedding size {size}", partial(panels.draw_roc_curves, results=size_results))
        for size, size_results in results_by_size.items()
    ] or [Panel("", partial(panels.draw_roc_curves, results=results))]
    yield "roc", arrange_panels(wrap_panels(roc_panels, 3), 2.7, "false positive rate")

    if not any(result.training.history for result in results):
        return
    groups = {f", size {size}": group for size, group in results_by_size.items()}
    learning_grid = [
        [
            _build_learning_panel(title + title_suffix, group, attribute)
            for attribute, title in LEARNING_CURVE_TITLES.items()
        ]
        for title_suffix, group in (groups or {"": list(results)}).items()
    ]
    yield "learning", arrange_panels(learning_grid, 1.8, "epoch")


def _draw_combination_figure(results: Results, score_limit: float) -> Iterator[NamedFigure]:
    def find_base_results(combination: EvaluatedClassifier) -> list[EvaluatedClassifier]:
        base_models = get_model_style(combination.variant.model).base_models
        return [
            result
            for result in results
            if result.variant.model in base_models
            and result.variant.embedding_dim == combination.variant.embedding_dim
        ]

    def draw_combination(axes: Axes, result: EvaluatedClassifier) -> None:
        panels.draw_combination_scores(axes, result, find_base_results(result), score_limit)

    if combinations := [result for result in results if find_base_results(result)]:
        grid = _build_model_grid(combinations, draw_combination)
        yield "combinations", arrange_panels(grid, 1.4, SCORE_LABEL)


def _build_learning_panel(title: str, results: Results, attribute: str) -> Panel:
    draw = partial(
        draw_learning_curves,
        results=[result.to_variant_result() for result in results],
        attribute=attribute,
        get_model_style=get_model_style,
    )
    return Panel(title, draw)


def _build_model_grid(results: Results, draw: Callable[..., None]) -> PanelGrid:
    """Give each model a row if any has more than two panels. Otherwise fill rows of four."""
    rows: dict[str, list[Panel | None]] = {}
    for result in results:
        panel = Panel(result.variant.configuration, partial(draw, result=result))
        rows.setdefault(result.variant.model, []).append(panel)
    column_count = max(map(len, rows.values()))
    if column_count > 2:
        return [row + [None] * (column_count - len(row)) for row in rows.values()]
    return wrap_panels([panel for row in rows.values() for panel in row], 4)


def _get_display_order(result: EvaluatedClassifier) -> tuple[int, int, str]:
    variant = result.variant
    return list(MODELS).index(variant.model), variant.embedding_dim or 0, variant.configuration
