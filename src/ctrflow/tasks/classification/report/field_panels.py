"""Heat maps of field importance and of pairwise interaction strength."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from ctrflow.report.style import TEXT_COLOR
from ctrflow.tasks.classification.records import Explanation

MAX_FIELDS = 40
"""A heat map shows at most this many fields: the most important ones."""
MAX_LABEL_LENGTH = 22


def draw_importance(axes: Axes, explanations: Mapping[str, Explanation]) -> None:
    """Draw one row per variant and one column per field, in thousandths of log loss.

    A cell shows its value only if that exceeds twice its standard error.
    """
    field_names = _list_fields(explanations.values())
    importances, errors = np.zeros((2, len(explanations), len(field_names)))
    for row, explanation in enumerate(explanations.values()):
        columns = [field_names.index(name) for name in explanation.fields]
        importances[row, columns] = 1000 * np.array(explanation.importance)
        errors[row, columns] = 1000 * np.array(explanation.importance_error)
    field_indices = np.argsort(-importances.mean(0), kind="stable")[:MAX_FIELDS]
    importances, errors = importances[:, field_indices], errors[:, field_indices]

    color_scale = PowerNorm(0.5, 0, max(importances.max(), 1e-9))
    axes.imshow(importances.clip(min=0), "Blues", color_scale, aspect="auto", interpolation="none")
    is_significant = importances > np.maximum(2 * errors, 0.05)
    for row, column in np.argwhere(is_significant).tolist():
        value = importances[row, column]
        color = "white" if value > 0.4 * importances.max() else TEXT_COLOR
        text = f"{value:.0f}" if value >= 9.95 else f"{value:.1f}"
        axes.text(column, row, text, ha="center", va="center", fontsize=6.5, color=color)
    labels = shorten_labels([field_names[index] for index in field_indices])
    axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7.5)
    axes.set_yticks(range(len(explanations)), list(explanations), fontsize=8)
    _hide_frame(axes)


def draw_interactions(axes: Axes, explanation: Explanation, term: str) -> None:
    """Draw the interaction matrix of `term`. The colour scale excludes the diagonal."""
    field_indices = np.sort(np.argsort(explanation.importance)[-MAX_FIELDS:])
    field_count = len(field_indices)
    strengths = np.array(explanation.interactions[term])[np.ix_(field_indices, field_indices)]
    off_diagonal = strengths[~np.eye(field_count, dtype=bool)] if field_count > 1 else strengths
    axes.imshow(
        strengths, "Purples", vmin=off_diagonal.min(), vmax=off_diagonal.max(), interpolation="none"
    )
    labels = shorten_labels([explanation.fields[index] for index in field_indices])
    axes.set_xticks(range(field_count), labels, rotation=90, fontsize=6.5)
    axes.set_yticks(range(field_count), labels, fontsize=6.5)
    _hide_frame(axes)


def compute_label_margin(explanations: Iterable[Explanation]) -> float:
    """Return the space, in inches, that the field names need beside an axis."""
    return 0.15 + 0.065 * max(map(len, shorten_labels(_list_fields(explanations))))


def _list_fields(explanations: Iterable[Explanation]) -> list[str]:
    return list(dict.fromkeys(name for explanation in explanations for name in explanation.fields))


def shorten_labels(names: Sequence[str]) -> list[str]:
    """Return distinct labels. A long name loses its middle, or else its end or its start."""
    length, labels = MAX_LABEL_LENGTH - 1, list[str]()
    for index, name in enumerate(names):
        others = [other for other in names if other != name]
        label = name if len(name) <= MAX_LABEL_LENGTH else f"{name[: length - 4]}… {index + 1}"
        for head in (length // 2, length, 0) if label != name else ():
            start, end = name[:head], name[len(name) - length + head :]
            if not any(other.startswith(start) and other.endswith(end) for other in others):
                label = f"{start}…{end}"
                break
        labels.append(label)
    return labels


def _hide_frame(axes: Axes) -> None:
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
