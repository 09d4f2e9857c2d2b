"""The `ctrflow run` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from ctrflow.cli.options import (
    DataOption,
    DimsOption,
    ModelsOption,
    RecipeArgument,
    RegisterOption,
    SeedsOption,
    SetOption,
    load_recipe_with_options,
)
from ctrflow.runners.gc_freeze import freeze_gc

NOT_REGISTERED_MESSAGE = (
    "not registered, because the best variant is not significantly better than a constant "
    "prediction"
)


def run(
    recipe_source: RecipeArgument,
    data: DataOption = None,
    models: ModelsOption = None,
    dims: DimsOption = None,
    seeds: SeedsOption = None,
    assignments: SetOption = None,
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="The output directory; by default runs/NAME-TIME."),
    ] = None,
    runner: Annotated[
        Literal["local", "docker"], Option(help="With docker, each step runs in its image.")
    ] = "local",
    register: RegisterOption = None,
) -> None:
    """Train and evaluate a grid of models on this machine."""
    recipe = load_recipe_with_options(
        recipe_source, data, models, dims, seeds, assignments, {"register_as": register}
    )
    with freeze_gc():
        from ctrflow.artifacts.run_directory import MODELS_DIRECTORY, get_default_run_directory
        from ctrflow.cli.display import ProgressDisplay, print_results
        from ctrflow.config.variant import REFIT_SUFFIX
        from ctrflow.runners.pipeline_run import run_pipeline
        from ctrflow.tracking.client import get_redacted_tracking_uri, is_server
        from ctrflow.tracking.parent_run import describe_registration

    output_directory = output_directory or get_default_run_directory(recipe.name)
    with ProgressDisplay() as display:
        result = run_pipeline(recipe, output_directory, display, use_docker=runner == "docker")
    if result.comparison:
        print_results(result.comparison, output_directory)
        for path in (output_directory / MODELS_DIRECTORY).glob(f"*{REFIT_SUFFIX}"):
            print(f"Refit    {path}")
        print(f"MLflow   {get_redacted_tracking_uri() if is_server() else 'ctrflow ui'}")
    if recipe.register_as and "publish" in result.finished_steps:
        registration = describe_registration(result.run_key)
        print(f"Registry {registration or f'{recipe.register_as}: {NOT_REGISTERED_MESSAGE}'}")
    result.require_success()
