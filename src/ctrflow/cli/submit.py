"""The `ctrflow submit` command."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from ctrflow.cli.options import (
    DataOption,
    DimsOption,
    ModelsOption,
    RecipeArgument,
    RegisterOption,
    RegistryOption,
    SeedsOption,
    SetOption,
    load_recipe_with_options,
)
from ctrflow.environment import TRACKING_URI
from ctrflow.errors import CtrflowError, InputError
lazy from ctrflow.cli.display import print_results
lazy from ctrflow.config.recipe import Recipe
lazy from ctrflow.runners.compiler import has_tracking_server, resolve_for_cluster
lazy from ctrflow.runners.kfp_client import ClusterClient
lazy from ctrflow.runners.run_watcher import wait_for_run
lazy from ctrflow.tracking.run_download import MissingResultsError, check_download, download_run


def submit_pipeline(
    recipe_source: RecipeArgument,
    host: Annotated[str, Option(metavar="URL", help="The URL of the Kubeflow Pipelines API.")],
    data: DataOption = None,
    models: ModelsOption = None,
    dims: DimsOption = None,
    seeds: SeedsOption = None,
    assignments: SetOption = None,
    registry: RegistryOption = None,
    namespace: Annotated[
        str | None, Option(help="The Kubernetes namespace; required on a multi-user cluster.")
    ] = None,
    experiment: Annotated[
        str | None, Option(help="The experiment name in both Kubeflow and MLflow.")
    ] = None,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="A bearer token; overrides CTRFLOW_KFP_TOKEN.")
    ] = None,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate of a private CA to trust.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Wait for the run, and exit with 0 only if it succeeds.")
    ] = False,
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="Wait, and download the results from MLflow."),
    ] = None,
    cron: Annotated[
        str | None, Option(metavar="EXPR", help="Create a recurring run, such as '0 3 * * *'.")
    ] = None,
    register: RegisterOption = None,
) -> None:
    """Start a run on a Kubeflow Pipelines cluster."""
    if cron is not None and (wait or output_directory):
        raise InputError("--cron cannot be combined with --wait or --out; use `ctrflow fetch`")
    other_options = {
        "cluster.registry": registry,
        "experiment": experiment,
        "register_as": register,
    }
    recipe = load_recipe_with_options(
        recipe_source, data, models, dims, seeds, assignments, other_options
    )
    recipe = resolve_for_cluster(recipe)
    if not has_tracking_server(recipe):
        raise InputError(
            "the embedded MLflow store is reachable only from this machine: set "
            "cluster.tracking_uri to an MLflow server URL that pods can reach"
        )
    if output_directory:
        if not os.environ.get(TRACKING_URI) and recipe.cluster.tracking_uri:
            os.environ[TRACKING_URI] = recipe.cluster.tracking_uri
        check_download(output_directory)
    client = ClusterClient(host, namespace, token_file, ca_file)
    recipe = _apply_backend_version(recipe, client.backend_version)
    if cron is not None:
        print(f"Recurring run details: {client.create_recurring_run(recipe, cron)}")
        return
    run_id = client.start_run(recipe)
    if wait or output_directory:
        _wait_for_results(client, run_id, recipe, output_directory)


def _apply_backend_version(recipe: Recipe, backend_version: str | None) -> Recipe:
    version = backend_version or recipe.cluster.kfp_version  # A saved recipe's may be outdated.
    cluster = recipe.cluster.model_copy(update={"kfp_version": version})
    if not cluster.supports_retry_policy:
        print(
            f"warning: Kubeflow Pipelines {version} does not retry a crashed or OOM-killed pod, "
            "and such a pod ends the run without a report; both need 2.18"
        )
    return recipe.model_copy(update={"cluster": cluster})


def _wait_for_results(
    client: ClusterClient, run_id: str, recipe: Recipe, output_directory: Path | None
) -> None:
    errors = wait_for_run(client, run_id, [variant.name for variant in recipe.expand_variants()])
    if output_directory:
        try:
            print_results(download_run(run_id, output_directory), output_directory)
        except CtrflowError as error:
            # A failed run has results only if its failures are those of single variants.
            if not (errors and isinstance(error, MissingResultsError)):
                errors += [str(error), f"to retry: ctrflow fetch {run_id} --out DIR"]
    if errors:
        raise CtrflowError("\n".join(errors))
