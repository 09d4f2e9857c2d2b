"""Colours and line styles shared by all figures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import indexOf
from typing import Any, Protocol, Self

TEXT_COLOR = "#1f2933"
MUTED_COLOR = "#66727f"
GRID_COLOR = "#dde2e7"
# fmt: off
PALETTE = (
    "#0072b2", "#e69f00", "#7b3fa0", "#009e73", "#56b4e9", "#8c6d31", "#cc3355",
    "#1b2a80", "#e377c2", "#7fa800", "#f0602a", "#8a939c", "#1f2933", "#00c2c7",
    "#7a0019", "#b39ddb", "#1b5e20", "#d4c400", "#c400c4", "#f4a582", "#00695c",
    "#5d4037", "#ff5c8a", "#3f51ff", "#9ccc9c", "#a34e00",
)
# fmt: on
RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "ctrflow",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab3bc",
    "axes.labelcolor": MUTED_COLOR,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # A fixed position avoids measuring every panel.
    "axes.formatter.useoffset": False,
    "grid.color": GRID_COLOR,
    "grid.linewidth": 0.6,
    "text.color": TEXT_COLOR,
    "text.parse_math": False,  # Column names may contain dollar signs.
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
}


class RegisteredModel(Protocol):
    """The attribute of a model's specification that its style depends on."""

    @property
    def is_baseline(self) -> bool: ...


@dataclass(frozen=True)
class ModelStyle:
    """How one model appears in figures, legends and tables."""

    color: str
    is_baseline: bool = False
    """Baselines have dotted lines and square markers, and are named in the report's summary."""
    is_dashed: bool = False
    """Dashed lines with hollow markers leave an overlapping curve visible."""
    base_models: tuple[str, ...] = ()
    """If the model is a sum of other models, their names."""

    @classmethod
    def from_registry(cls, models: Mapping[str, RegisteredModel], name: str) -> Self:
        """Choose the colour by the index of `name` in `models`, which is the same in every run."""
        color = PALETTE[indexOf(models, name) % len(PALETTE)]
        return cls(color, is_baseline=models[name].is_baseline)

    def get_line_options(self, **overrides: Any) -> dict[str, Any]:
        """Return keyword arguments for `Axes.plot`."""
        options: dict[str, Any] = {
            "color": self.color,
            "linestyle": "-",
            "linewidth": 1.4,
            "marker": "o",
            "markersize": 4,
            "markerfacecolor": self.color,
        }
        if self.is_dashed:
            options |= {"linestyle": (0, (3, 3)), "markersize": 7, "markerfacecolor": "none"}
        if self.is_baseline:
            options |= {"linestyle": ":", "marker": "s"}
        return options | overrides


ModelStyleLookup = Callable[[str], ModelStyle]
"""Maps a model name to its style. Each task provides one."""
