"""The skills task's models by name: classifiers on subsets of the features."""

from dataclasses import dataclass

from ctrflow.tasks.classification.models.registry import MODELS as CLASSIFIERS
from ctrflow.tasks.model_registry import ModelRegistry
from ctrflow.tasks.model_spec import ModelSpec
from ctrflow.tasks.skills.config import FEATURE_GROUPS

FULL_MODEL, BASELINE_MODEL = "gbdt", "lr"


@dataclass(frozen=True, kw_only=True)
class SkillModelSpec(ModelSpec):
    """`fit`, `load` and `settings` are those of the classification model `base_model`."""

    base_model: str
    excluded_groups: tuple[str, ...]
    """Keys of FEATURE_GROUPS."""

    @property
    def excluded_features(self) -> list[str]:
        return [feature for group in self.excluded_groups for feature in FEATURE_GROUPS[group]]


def _make_spec(name: str, base_model: str, excluded_groups: tuple[str, ...] = ()) -> SkillModelSpec:
    classifier = CLASSIFIERS[base_model]
    return SkillModelSpec(
        name=name,
        fit=classifier.fit,
        load=classifier.load,
        settings=classifier.settings,
        is_baseline=name == BASELINE_MODEL,
        base_model=base_model,
        excluded_groups=excluded_groups,
    )


MODELS = ModelRegistry(
    SkillModelSpec,
    [
        _make_spec(FULL_MODEL, "gbdt"),
        _make_spec("gbdt-no-salience", "gbdt", ("salience",)),
        _make_spec("gbdt-no-supply", "gbdt", ("supply",)),
        _make_spec("gbdt-no-demand", "gbdt", ("demand",)),
        _make_spec("gbdt-no-market", "gbdt", ("supply", "demand")),
        _make_spec("gbdt-mentions", "gbdt", tuple(FEATURE_GROUPS)),
        _make_spec(BASELINE_MODEL, "lr", tuple(FEATURE_GROUPS)),
    ],
)
