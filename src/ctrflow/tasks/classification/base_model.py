"""The earlier models that a run reads when it is planned. Does not import PyTorch.

The sample step copies the model of `train.warm_start` into its output, and the preprocess step
into the encoded data set.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ctrflow.artifacts.manifest import read_manifest, read_verified_summary
from ctrflow.config.data import FEATURE_TYPES, Columns
from ctrflow.errors import InputError
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.export import ModelCard
from ctrflow.tasks.model_source import open_model_data
from ctrflow.tracking.promotion import find_champion_uri

WARM_START_KEY = "train.warm_start"


def fingerprint_base_model(source: str, columns: Columns, variants: Sequence[Variant]) -> str:
    """Raise InputError unless the model has the same features, and a variant can continue it."""
    with open_model_data(source) as directory:
        if directory.name != "classifier":
            raise InputError(f"{WARM_START_KEY}={source} is not a click model")
        card = read_verified_summary(directory, ModelCard)
        fingerprint: str = read_manifest(directory)["fingerprint"]
    for key in (*FEATURE_TYPES, "sequences", "auxiliary_labels"):
        saved, current = getattr(card.columns, key), getattr(columns, key)
        if saved != current or list(saved) != list(current):
            raise InputError(
                f"{WARM_START_KEY}={source} needs the same columns.{key}, in its order: "
                f"[{', '.join(saved)}]"
            )
    if not any(card.variant.find_counterpart(variant) for variant in variants):
        names = [member.variant.name for member in card.variant.members] or [card.variant.name]
        raise InputError(
            f"{WARM_START_KEY}={source} is {' + '.join(names)}; models and dims must include one "
            "of its networks, as lr and gbdt cannot be continued"
        )
    return fingerprint


def list_champion_inputs(registered_name: str) -> tuple[str, ...]:
    """Return the columns that the registered model's champion reads, if it is a click model."""
    if not (uri := find_champion_uri(registered_name)):
        return ()
    with open_model_data(uri) as directory:
        is_classifier = directory.name == "classifier"
        card = read_manifest(directory)["summary"]
        return Columns.model_validate(card["columns"]).inputs if is_classifier else ()


def copy_base_model(source: str, fingerprint: str, output_directory: Path) -> None:
    with open_model_data(source) as directory:
        if read_manifest(directory)["fingerprint"] != fingerprint:
            raise InputError(f"{WARM_START_KEY}={source} changed after the run was planned")
        shutil.copytree(directory, output_directory)
