"""The items of the DAG's loop over variants, which decide the cache keys of train and evaluate.

An item is a JSON object with the variant's `name`, and the variant as JSON for each of the steps
`train` and `evaluate`. Each step receives its field alone, with only the settings that it reads.
The field `failed_run_id` is the MLflow run in which the variant's training last failed, if any.
"""

import json
from collections.abc import Mapping
from typing import Any

from ctrflow.config.recipe import Recipe
from ctrflow.config.variant import BaseVariant
from ctrflow.steps.parameters import serialize_parameter
from ctrflow.tasks.registry import get_task

CHECKPOINT_SECONDS_KEY = "train.checkpoint_seconds"
NO_ENSEMBLE = "null"
"""The ensemble step's variant, if the ensemble was removed from a compiled pipeline's recipe."""


def list_variant_items(
    recipe: Recipe, failed_run_ids: Mapping[str, str] | None = None
) -> list[str]:
    """Return the loop's items in grid order. `failed_run_ids` is keyed by variant name."""
    trains_with_evaluate_config = get_task(recipe.task).is_evaluate_config_read_by_training(recipe)
    return [
        _build_item(
            variant, trains_with_evaluate_config, (failed_run_ids or {}).get(variant.name, "")
        )
        for variant in recipe.expand_variants()
    ]


def _build_item(variant: BaseVariant, trains_with_evaluate_config: bool, failed_run_id: str) -> str:
    # checkpoint_seconds changes no result, so it reaches training through the environment, which
    # is in no cache key. As a grid axis it is part of the variant's name, and has to stay.
    excluded: dict[str, Any] = {}
    if CHECKPOINT_SECONDS_KEY not in variant.varied:
        excluded["train"] = {"checkpoint_seconds"}
    train_excluded = excluded if trains_with_evaluate_config else excluded | {"evaluate": True}
    return json.dumps(
        {
            "name": variant.name,
            "train": serialize_parameter(variant, exclude=train_excluded),
            "evaluate": serialize_parameter(variant, exclude=excluded),
            "failed_run_id": failed_run_id,
        }
    )
