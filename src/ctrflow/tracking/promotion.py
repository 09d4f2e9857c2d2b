"""Give a registered version the alias `champion`, if it passes the gate."""

from collections.abc import Callable
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from ctrflow.config.base import flatten_settings
from ctrflow.results.release import GateDecision
from ctrflow.tracking.client import open_client

CHAMPION_ALIAS = "champion"
DECISION_TAG, REASON_TAG = "gate.decision", "gate.reason"

Gate = Callable[[str, str, Path], GateDecision]
"""Takes the URIs of the champion and of the new version, and the latter's predictions file."""


def find_champion_uri(name: str) -> str | None:
    with open_client() as client:
        try:
            aliases = client.get_registered_model(name).aliases
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
    return f"models:/{name}/{aliases[CHAMPION_ALIAS]}" if CHAMPION_ALIAS in aliases else None


def promote_version(
    client: MlflowClient, name: str, version: str, gate: Gate | None, predictions_path: Path
) -> str:
    """Decide once, record the decision in the version's tags, and return it as a sentence."""
    tags = client.get_model_version(name, version).tags
    if DECISION_TAG not in tags:
        champion_version = client.get_registered_model(name).aliases.get(CHAMPION_ALIAS)
        if champion_version is None or str(champion_version) == version:
            decision = GateDecision(decision="promoted", reason="there was no champion")
        elif gate is None:
            decision = GateDecision(decision="undecided", reason="this pipeline has no gate")
        else:
            prefix = f"models:/{name}/"
            decision = gate(f"{prefix}{champion_version}", f"{prefix}{version}", predictions_path)
        if decision.decision == "promoted":
            client.set_registered_model_alias(name, CHAMPION_ALIAS, version)
        # The decision is written last, as it marks the record as complete.
        values = {"champion_version": champion_version, **decision.to_tag_values()}
        tags = {
            key: str(value)
            for key, value in flatten_settings(values, "gate.").items()
            if value is not None
        }
        for key, value in tags.items():
            client.set_model_version_tag(name, version, key, value)
    return f"{tags[DECISION_TAG]}: {tags[REASON_TAG]}"
