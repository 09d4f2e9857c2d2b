"""The settings that tuning searches for a variant. Does not import PyTorch."""

from operator import attrgetter

from pydantic import ValidationError

from ctrflow.config.recipe import GRID_SECTIONS
from ctrflow.config.tuning import Range, SearchSpace
from ctrflow.config.validation import describe_validation_error
from ctrflow.tasks.classification.config import Variant

BUILTIN_SPACE: SearchSpace = {
    "train.learning_rate": Range(low=1e-3, high=2e-2, log=True),
    "network.hidden": [[64], [128, 64], [256, 128], [400], [400, 400, 400]],
    "network.dropout": Range(low=0.0, high=0.5),
    "network.cin": [[32], [64, 64], [128, 128]],
    "network.cross_layers": Range(low=1, high=4),
    "network.experts": [2, 4, 8],
    "network.attention_layers": Range(low=1, high=3),
    "network.attention_heads": [1, 2, 4],
    "network.second_hidden": [[32], [64], [256], [128, 64]],
    "network.fusion_heads": [1, 4, 16],
    "network.exponential_layers": Range(low=1, high=4),
    "network.linear_layers": Range(low=1, high=4),
    "network.fcn_dropout": Range(low=0.0, high=0.3),
    "network.gbdt.learning_rate": Range(low=0.02, high=0.2, log=True),
    "network.gbdt.leaves": Range(low=4, high=31, log=True),
    "network.gbdt.min_leaf_rows": Range(low=5, high=500, log=True),
    "network.gbdt.l2": Range(low=0.1, high=100.0, log=True),
    "network.gbdt.feature_fraction": Range(low=0.1, high=1.0),
}
L2_KEY = "train.table_l2"
L2_SEARCH_FACTOR = 20
"""The built-in range of `train.table_l2` extends this far on each side of its `auto` value."""
UNTUNABLE_KEYS = (
    "train.seed",
    "train.device",
    "train.processes",
    "train.keep_negatives",
    "train.baseline_rows",
    "train.precision",
    "train.warm_start",
)
"""They select the training rows or the hardware, which all trials share."""


def resolve_search_space(variant: Variant, row_count: int, field_count: int) -> SearchSpace:
    """Return the part of `tune.space` or of the built-in space that the variant's model reads.

    The built-in space omits the settings that the recipe sets or has in its grid.
    """
    if variant.tune.space:
        space = variant.tune.space.items()
        return {key: values for key, values in space if variant.spec.reads_setting(key)}
    default = Variant(model=variant.model)
    l2 = default.train.resolve_plan(row_count, field_count).table_l2
    l2_range = Range(low=l2 / L2_SEARCH_FACTOR, high=l2 * L2_SEARCH_FACTOR, log=True)
    return {
        key: values
        for key, values in {L2_KEY: l2_range, **BUILTIN_SPACE}.items()
        if variant.spec.reads_setting(key)
        and key not in variant.varied
        and attrgetter(key)(variant) == attrgetter(key)(default)
    }


def validate_search_space(variants: list[Variant]) -> None:
    """Raise ValueError unless some variant accepts each choice and bound of `tune.space`."""
    for key, values in variants[0].tune.space.items():
        if key.partition(".")[0] not in GRID_SECTIONS or key in UNTUNABLE_KEYS:
            raise ValueError(
                f"tune.space cannot range over {key}: it accepts network.* and train.* keys other "
                f"than {', '.join(UNTUNABLE_KEYS)}; embedding sizes go in dims"
            )
        readers = [variant for variant in variants if variant.spec.reads_setting(key)]
        if any(key in variant.varied for variant in readers):
            raise ValueError(f"{key} is in both grid and tune.space; remove one")
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            try:
                (readers or variants)[0].replace_settings({key: value})
            except ValidationError as error:
                message = describe_validation_error(error, Variant)
                raise ValueError(f"tune.space: {message}") from error
        if not readers:
            raise ValueError(f"tune.space: none of the models uses {key}")
