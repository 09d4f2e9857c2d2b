"""Bind a task's comparison with the registry's champion to the rows of this run."""

from pathlib import Path

from ctrflow.errors import InputError
from ctrflow.results.release import GateDecision
from ctrflow.tasks.comparison import GateInputs, InsufficientRowsError
from ctrflow.tasks.model_source import open_model_data
from ctrflow.tasks.registry import get_task
from ctrflow.tracking.promotion import Gate


def create_gate(task_name: str, rows_directory: Path, splits_directory: Path) -> Gate:
    def compare_models(champion_uri: str, new_uri: str, predictions_path: Path) -> GateDecision:
        with open_model_data(champion_uri) as champion_directory:
            inputs = GateInputs(
                champion_directory, new_uri, predictions_path, rows_directory, splits_directory
            )
            try:
                return get_task(task_name).get_gate_step().compare_with_champion(inputs)
            except InsufficientRowsError as error:
                return GateDecision(decision="undecided", reason=str(error))
            except InputError as error:
                reason = f"the champion cannot score this run's rows: {error}"
                return GateDecision(decision="undecided", reason=reason)

    return compare_models
