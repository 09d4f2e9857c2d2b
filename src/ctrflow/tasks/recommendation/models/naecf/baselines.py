"""Match each NAECF variant with the DeepCoNN variant that its gain is relative to."""

from collections.abc import Sequence
from operator import attrgetter

from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.models.naecf.spec import DEEPCONN, NAECF


def assign_baselines(variants: Sequence[Variant]) -> list[Variant]:
    """Set `baseline_name` on each NAECF variant that has the settings of a DeepCoNN variant."""
    get_settings = attrgetter(*DEEPCONN.settings)
    baseline_names = {
        get_settings(variant): variant.name
        for variant in variants
        if variant.model == DEEPCONN.name
    }
    return [
        variant.model_copy(update={"baseline_name": baseline_names.get(get_settings(variant))})
        if variant.model == NAECF.name
        else variant
        for variant in variants
    ]
