"""The `ctrflow ui` command."""

from typing import Annotated

from typer import Option

lazy from ctrflow.tracking.client import get_redacted_tracking_uri, is_server, serve_ui
lazy from ctrflow.tracking.ui_link import prepare_ui_fragment


def start_ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI for the local store on 127.0.0.1."""
    if is_server():
        print(f"MLFLOW_TRACKING_URI already refers to a server: {get_redacted_tracking_uri()}")
        return
    print(f"MLflow: http://127.0.0.1:{port}/{prepare_ui_fragment()}", flush=True)
    serve_ui(port)
