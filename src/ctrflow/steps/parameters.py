"""Serialize the parameters of steps, and check them against the limits of a KFP backend."""

from typing import Any

from pydantic import BaseModel

from ctrflow.config.recipe import Recipe
from ctrflow.errors import InputError

MAX_CLUSTER_VARIANTS = 50
"""Argo stores a run in one object of at most 1 MiB, of which a variant takes about 13 KB."""
VARIANTS_PER_SHARD = 1.5
"""A shard takes about 15 KB of that object, and lengthens the inputs of every variant."""
MAX_PARAMETER_BYTES = 48 << 10
"""A pod receives all of its inputs as one argument, which Linux limits to 128 KiB."""


def serialize_parameter(value: BaseModel, **dump_options: Any) -> str:
    """Return `value` as JSON in which Kubernetes finds no `$(NAME)` and Argo no `{{name}}`."""
    text = value.model_dump_json(**dump_options)
    return text.replace("$", "\\u0024").replace("{{", "\\u007b\\u007b")


def check_cluster_limits(recipe: Recipe) -> None:
    """Raise InputError if the grid or the text of `recipe` is too large for a cluster run."""
    variant_count = len(recipe.expand_variants())
    if variant_count > MAX_CLUSTER_VARIANTS:
        raise InputError(
            f"the run has {variant_count:,} variants, and the limit on a cluster is "
            f"{MAX_CLUSTER_VARIANTS}; submit the grid in parts, for example with --models"
        )
    check_parameter_size("the recipe", recipe)


def limit_cluster_shards(recipe: Recipe) -> Recipe:
    """Lower `data.shards` to what fits beside the variants. No result depends on it."""
    free_count = MAX_CLUSTER_VARIANTS - len(recipe.expand_variants())
    shard_count = max(int(free_count / VARIANTS_PER_SHARD), 1)
    if shard_count >= recipe.max_shard_count:
        return recipe
    data = recipe.data.model_copy(update={"shards": shard_count})
    return recipe.model_copy(update={"data": data})


def check_parameter_size(description: str, value: BaseModel) -> None:
    # The parameter is a string inside the argument's JSON, where each quote is escaped.
    text = serialize_parameter(value)
    byte_count = len(text.encode()) + text.count('"') + text.count("\\")
    if byte_count > MAX_PARAMETER_BYTES:
        raise InputError(
            f"{description} takes {byte_count:,} bytes as a pod's argument, and the limit on a "
            f"cluster is {MAX_PARAMETER_BYTES:,}"
        )
