"""The click models by name. Does not import PyTorch."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ctrflow.errors import InputError
from ctrflow.tasks.classification.models.gbdt_config import GbdtConfig
from ctrflow.tasks.classification.models.spec import (
    FIRST_ORDER,
    ClassifierSpec,
    load_additive_model,
    make_additive_spec,
)
from ctrflow.tasks.classification.models.terms import (
    ATTENTION,
    CIN,
    CROSS,
    DIN,
    DNN,
    EXPERTS,
    FCN,
    FINALMLP,
    FM,
    MMOE,
)
from ctrflow.tasks.model_registry import ModelRegistry
from ctrflow.tasks.model_spec import LazyFunction

if TYPE_CHECKING:
    from torch import Tensor

    from ctrflow.tasks.classification.config import Variant
    from ctrflow.tasks.classification.encoding import Fields
    from ctrflow.tasks.classification.models.base import Classifier

ENSEMBLE = "ensemble"
"""Blends the other variants of a run, in the ensemble step instead of the train step."""
_load_per_label_model = LazyFunction(f"{__package__}.per_label:load_per_label_model")
_BASELINE_SETTINGS = frozenset({"train.seed", "train.keep_negatives", "train.baseline_rows"})

MODELS = ModelRegistry(
    ClassifierSpec,
    [
        make_additive_spec("fm", [FIRST_ORDER, FM]),
        make_additive_spec("dnn", [FIRST_ORDER, DNN]),
        make_additive_spec("deepfm", [FIRST_ORDER, FM, DNN]),
        make_additive_spec("cin", [FIRST_ORDER, CIN]),
        make_additive_spec("xfm", [FIRST_ORDER, FM, CIN]),
        make_additive_spec("xdnn", [FIRST_ORDER, DNN, CIN]),
        make_additive_spec("xdeepfm", [FIRST_ORDER, FM, DNN, CIN]),
        make_additive_spec("dcnv2", [CROSS]),
        make_additive_spec("dcn-mix", [EXPERTS]),
        make_additive_spec("autoint", [ATTENTION]),
        make_additive_spec("autoint-plus", [ATTENTION, DNN]),
        make_additive_spec("finalmlp", [FINALMLP]),
        make_additive_spec("fcn", [FCN]),
        ClassifierSpec(
            name="lr",
            fit=LazyFunction(f"{__package__}.linear_fit:fit_logistic_regression"),
            load=load_additive_model,
            settings=_BASELINE_SETTINGS,
            is_baseline=True,
            terms=(FIRST_ORDER,),
        ),
        ClassifierSpec(
            name="gbdt",
            fit=LazyFunction(f"{__package__}.gbdt_fit:fit_boosted_trees"),
            load=LazyFunction(f"{__package__}.gbdt:load_boosted_trees"),
            config_class=GbdtConfig,
            settings=_BASELINE_SETTINGS,
            is_baseline=True,
        ),
        ClassifierSpec(
            name=ENSEMBLE,
            fit=LazyFunction("ctrflow.tasks.classification.ensemble:write_ensemble"),
            load=LazyFunction(f"{__package__}.ensemble:load_ensemble"),
            settings=frozenset({"train.seed"}),
        ),
        make_additive_spec("din", [FIRST_ORDER, DIN], required_columns=("sequences",)),
        make_additive_spec("mmoe", [MMOE], required_columns=("auxiliary_labels",)),
        make_additive_spec(
            "esmm", [FIRST_ORDER, DNN], required_columns=("auxiliary_labels",), is_conditional=True
        ),
    ],
    entry_point_group="ctrflow.models.classify",
)


def list_default_models(column_keys: Collection[str] = ()) -> tuple[str, ...]:
    """Return the built-in models for a recipe that sets `column_keys` under `columns`.

    A conditional model is not among them, because it assumes how the labels are related.
    """
    return tuple(
        name
        for name, spec in MODELS.builtins.items()
        if set(spec.required_columns) <= set(column_keys) and not spec.is_conditional
    )


def list_base_models(model: str) -> list[str]:
    """Return the built-in single-term models that `model` combines, ignoring FIRST_ORDER."""

    def get_term_names(name: str) -> set[str]:
        return set(MODELS[name].term_names) - {FIRST_ORDER.name}

    return [
        name
        for name in list_default_models()
        if len(get_term_names(name)) == 1 and get_term_names(name) < get_term_names(model)
    ]


def load_classifier(variant: "Variant", fields: "Fields", weights_path: Path) -> "Classifier":
    """Rebuild a trained classifier from its saved weights, in evaluation mode."""
    from safetensors.torch import load_file

    return build_classifier(variant, fields, load_file(weights_path))


def build_classifier(
    variant: "Variant", fields: "Fields", state: "Mapping[str, Tensor]"
) -> "Classifier":
    try:
        if fields.auxiliary_labels and not (variant.spec.is_network or variant.members):
            model: Classifier = _load_per_label_model(variant, fields, state)
        else:
            model = variant.spec.load(variant, fields, state)
    except RuntimeError as error:  # From load_state_dict.
        saved, installed = variant.plugin, MODELS.get_plugin_info(variant.model)
        if saved is None or saved == installed:
            raise
        raise InputError(
            f"the weights of model '{variant.model}' do not match the installed plugin; install "
            f"the {saved.distribution}=={saved.version} that trained it"
        ) from error
    return model.eval()
