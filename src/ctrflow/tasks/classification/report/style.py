"""Colours and line styles of click models and of the two classes."""

from dataclasses import replace
from functools import cache

from ctrflow.report.style import ModelStyle
from ctrflow.tasks.classification.models.registry import MODELS, list_base_models
from ctrflow.tasks.classification.models.terms import FM

CLICK_COLOR = "#d55e00"
NON_CLICK_COLOR = "#4477aa"


@cache
def get_model_style(model: str) -> ModelStyle:
    """Models with an FM term are dashed, because their curves often overlap those without it."""
    return replace(
        ModelStyle.from_registry(MODELS, model),
        is_dashed=FM.name in MODELS[model].term_names,
        base_models=tuple(list_base_models(model)),
    )
