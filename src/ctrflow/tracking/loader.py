"""The `loader_module` of a saved MLflow model. Each model has a copy of this file.

A model outlives the release that saved it, so this file imports only ctrflow's public names.
"""

import sys
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException


class PyfuncModel:
    """Adapts a ctrflow predictor to MLflow's `python_function` interface."""

    def __init__(self, predictor: Any) -> None:
        self.predictor = predictor

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        from ctrflow import CtrflowError

        try:
            return self.predictor.predict(rows, **params or {})
        except CtrflowError as error:
            # MLflow's server replaces the message of any other exception type with a generic one.
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _load_pyfunc(data_path: str) -> PyfuncModel:
    """MLflow calls this with the directory MODEL/data/TYPE."""
    # The bundled copy of ctrflow is last on the path, so an installed package takes precedence.
    sys.path.append(str(Path(__file__).with_name("ctrflow.zip")))
    from ctrflow import load_model

    return PyfuncModel(load_model(Path(data_path).parents[1]))
