"""Arrange panels in a grid, and render figures as SVG or PNG."""

import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctrflow.report.style import RC_PARAMS

PAGE_WIDTH_INCHES = 11.0
MAX_COLUMNS = 5
TITLE_CHARACTERS_PER_INCH = 12
VARIANT_FIGURE_FILE = "evaluation.png"


class Panel(NamedTuple):
    title: str
    draw: Callable[[Axes], None]


PanelGrid = Sequence[Sequence[Panel | None]]
"""Rows of panels. None is an empty cell."""
NamedFigure = tuple[str, Figure]
"""A figure with the name by which templates refer to it."""


def wrap_panels(panels: Sequence[Panel | None], column_count: int) -> PanelGrid:
    """Split `panels` into rows of `column_count` cells, and pad the last row with None."""
    padded = [*panels, *[None] * (-len(panels) % column_count)]
    return [padded[start : start + column_count] for start in range(0, len(padded), column_count)]


def compute_label_indent(labels: Iterable[str]) -> float:
    """Return the `indent` for `arrange_panels` that fits these y-axis labels."""
    return min(0.06 * max(map(len, labels)) - 0.3, 4)


def arrange_panels(
    grid: PanelGrid,
    panel_height: float,
    xlabel: str = "",
    *,
    width: float = PAGE_WIDTH_INCHES,
    indent: float = 0.0,
    label_margin: float = 0.0,
) -> Figure:
    """Draw `grid` on a new figure. All lengths are in inches.

    `indent` is extra space at the left of the figure, and `label_margin` is the minimum space to
    the left of and below each panel. `xlabel` goes under the lowest panel of each column.
    Positions are computed directly, because Matplotlib's layout engines take seconds on 35 panels.
    """
    column_count = min(len(grid[0]), MAX_COLUMNS)
    rows = [wrapped for row in grid for wrapped in wrap_panels(row, column_count)]
    left_margin, right_margin = (0.35, 0.08) if column_count > 3 else (0.65, 0.15)
    left_margin = max(label_margin, left_margin)
    top_margin, bottom_margin = 0.3, max(label_margin, 0.3)
    cell_width = (width - indent) / column_count
    cell_height = top_margin + panel_height + bottom_margin
    panel_width = cell_width - left_margin - right_margin
    height = len(rows) * cell_height + 0.2
    max_title_length = TITLE_CHARACTERS_PER_INCH * (cell_width - left_margin)

    figure = Figure(figsize=(width, height))
    for row_index, row in enumerate(rows):
        for column_index, panel in enumerate(row):
            if panel is None:
                continue
            left = indent + column_index * cell_width + left_margin
            bottom = height - (row_index + 1) * cell_height + bottom_margin
            axes = figure.add_axes(
                (left / width, bottom / height, panel_width / width, panel_height / height)
            )
            font_size = 7 if len(panel.title) > max_title_length else None
            axes.set_title(panel.title, fontsize=font_size, wrap=False)
            panel.draw(axes)
            if not any(lower_row[column_index] for lower_row in rows[row_index + 1 :]):
                axes.set_xlabel(xlabel)
    return figure


def save_variant_figure(panels: Sequence[Panel], output_directory: Path) -> None:
    """Save one variant's `panels` as the PNG file of its MLflow run."""
    with matplotlib.rc_context(RC_PARAMS):
        figure = arrange_panels(wrap_panels(panels, 2), 2.8, width=8)
        figure.savefig(output_directory / VARIANT_FIGURE_FILE, dpi=100)


def render_svg(figure: Figure) -> str:
    """Return an `<svg>` element without metadata, for inlining in HTML."""
    buffer = io.StringIO()
    empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer, format="svg", metadata=empty_metadata)
    document = buffer.getvalue()
    return document[document.index("<svg") :]
