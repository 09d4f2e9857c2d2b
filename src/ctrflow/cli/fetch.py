"""The `ctrflow fetch` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

lazy from ctrflow.cli.display import print_results
lazy from ctrflow.tracking.run_download import check_download, download_run


def fetch_results(
    run_id: Annotated[str, Argument(help="The id of a Kubeflow run.")],
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="The output directory.")],
) -> None:
    """Download a cluster run's results and models from MLFLOW_TRACKING_URI."""
    check_download(output_directory)
    print_results(download_run(run_id, output_directory), output_directory)
