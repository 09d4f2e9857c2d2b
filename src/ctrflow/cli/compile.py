"""The `ctrflow compile` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ctrflow.cli.options import (
    DataOption,
    DimsOption,
    ModelsOption,
    RecipeArgument,
    RegistryOption,
    SeedsOption,
    SetOption,
    load_recipe_with_options,
)
lazy from ctrflow.runners.compiler import compile_recipe, has_tracking_server, resolve_for_cluster


def compile_pipeline(
    recipe_source: RecipeArgument,
    output_path: Annotated[Path, Option("--out", metavar="FILE", help="The YAML file to write.")],
    data: DataOption = None,
    models: ModelsOption = None,
    dims: DimsOption = None,
    seeds: SeedsOption = None,
    assignments: SetOption = None,
    registry: RegistryOption = None,
) -> None:
    """Write the pipeline as YAML for a Kubeflow Pipelines cluster."""
    recipe = load_recipe_with_options(
        recipe_source, data, models, dims, seeds, assignments, {"cluster.registry": registry}
    )
    recipe = resolve_for_cluster(recipe)
    compile_recipe(recipe, output_path)
    print(f"Wrote {output_path}")
    if not has_tracking_server(recipe):
        print("cluster.tracking_uri is not set, so pods need MLFLOW_TRACKING_URI from the cluster.")
