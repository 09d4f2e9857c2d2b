"""The part of the report that a task provides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from ctrflow.config.recipe import Recipe
from ctrflow.report.layout import NamedFigure
from ctrflow.report.style import ModelStyleLookup
from ctrflow.results.records import VariantResult

SECTION_TEMPLATE = "section.html"


@dataclass(frozen=True, kw_only=True)
class Section:
    recipe: Recipe
    """The recipe of the run, with the column settings that were inferred from the data."""
    row_counts: dict[str, Any]
    """Sizes of the data, by stage and split."""
    template_directory: Path
    """Contains `SECTION_TEMPLATE`, which extends `report.html`, and the templates it includes."""
    template_variables: Mapping[str, Any]
    figures: Iterable[NamedFigure]
    """A lazy iterable. It is consumed under the report's style, and only if a variant succeeded."""
    get_model_style: ModelStyleLookup
    tables: Mapping[str, pa.RecordBatch] = field(default_factory=dict)
    """Further results to write beside the report, by file name."""
    updated_results: Mapping[str, VariantResult] = field(default_factory=dict)
    """By variant name, results with additional metrics that depend on other variants."""
