"""The link that opens the MLflow UI on the latest experiment's runs."""

import json

from mlflow.entities import Run

from ctrflow.results.records import METRICS
from ctrflow.tracking.client import SHORT_TIMEOUTS, is_store_missing, open_client
from ctrflow.tracking.run_operations import RUN_KEY_TAG, find_runs

WORKFLOW_QUERY = "workflowType=machine_learning"
VIEW_KEY = "ctrflow"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"
"""The experiment tag from which MLflow's UI reads a shared view; a URL cannot select columns."""


def prepare_ui_fragment() -> str:
    """Store a view of the latest run's experiment, and return the URL fragment that opens it."""
    if not is_store_missing():
        with open_client(SHORT_TIMEOUTS) as client:
            if parents := find_runs(client, f"tags.`{RUN_KEY_TAG}` != ''"):
                latest = next((run for run in parents if run.data.metrics), parents[0])
                experiment_id = latest.info.experiment_id
                client.set_experiment_tag(experiment_id, VIEW_TAG, json.dumps(_build_view(latest)))
                query = f"{WORKFLOW_QUERY}&viewStateShareKey={VIEW_KEY}"
                return f"#/experiments/{experiment_id}/runs?{query}"
    return f"#/experiments?{WORKFLOW_QUERY}"


def _build_view(parent: Run) -> dict[str, object]:
    """Sort by the validation metric of `parent`, and show its metrics and grid axes."""
    metric_names = sorted(parent.data.metrics, key=lambda name: not name.startswith("val_"))
    grid_keys = [key.removeprefix("grid.") for key in parent.data.params if key.startswith("grid.")]
    columns = [
        *(f"metrics.`{name}`" for name in (*metric_names, "train_seconds")),
        *(f"params.`{name}`" for name in ("model", "embedding_dim", "seed", *grid_keys)),
        "tags.`verdict`",
    ]
    view: dict[str, object] = {"selectedColumns": columns}
    if metric_names:
        is_ascending = METRICS[metric_names[0].removeprefix("val_")].sign < 0
        view |= {"orderByKey": columns[0], "orderByAsc": is_ascending}
    return view
