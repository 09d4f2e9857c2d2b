"""The MLflow run of `ctrflow evaluate`, with a child for each model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ctrflow.tracking.client import open_client
from ctrflow.tracking.run_operations import (
    build_metrics,
    build_params,
    create_child_run,
    create_top_level_run,
    terminate_run,
)

TEXT_COLUMNS = ("variant", "model", "source", "verdict")


def log_evaluation(
    experiment_id: str,
    name: str,
    parameters: Mapping[str, Any],
    results: Sequence[Mapping[str, Any]],
    paths: Sequence[Path],
) -> None:
    """`results` are the rows of results.csv. The parent has the metrics of the first."""
    with open_client(error_suffix="; the results are saved") as client:
        tags = {"leader": results[0]["variant"]}
        parent = create_top_level_run(client, experiment_id, name, "ctrflow evaluate", tags)
        status = "FAILED"
        try:
            for record in reversed(results):
                values = {key: value for key, value in record.items() if key not in TEXT_COLUMNS}
                run = create_child_run(
                    client, parent, record["variant"], {"verdict": record["verdict"]}
                )
                params = {**parameters, "model": record["model"], "source": record["source"]}
                client.log_batch(run.info.run_id, build_metrics(values), build_params(params))
                terminate_run(client, run, "FINISHED")
            client.log_batch(parent.info.run_id, build_metrics(values), build_params(parameters))
            for path in paths:
                client.log_artifact(parent.info.run_id, str(path))
            status = "FINISHED"
        finally:
            terminate_run(client, parent, status)
