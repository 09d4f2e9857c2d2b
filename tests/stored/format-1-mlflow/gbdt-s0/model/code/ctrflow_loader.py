"""MLflow's entry to a saved ctrflow model. A copy of this file is in each model's folder."""

import sys
from pathlib import Path
from typing import Any


class Served:
    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        return self.model.predict(rows, **params or {})


def _load_pyfunc(path: str) -> Served:
    # Last on the path, so that the model's own copy of ctrflow serves only where none is installed.
    sys.path.append(str(Path(__file__).with_name("ctrflow.zip")))
    from ctrflow.loading import open_model

    return Served(open_model(Path(path)))
