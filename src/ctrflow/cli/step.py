"""The `ctrflow step` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctrflow.cli.options import (
    DataOption,
    DimsOption,
    ModelsOption,
    SeedsOption,
    SetOption,
    load_recipe_with_options,
)
from ctrflow.errors import InputError
from ctrflow.runners.gc_freeze import freeze_gc


def step(
    name: Annotated[
        str, Argument(help="plan, sample, split, preprocess, train, evaluate, report or publish.")
    ],
    recipe_source: Annotated[
        str | None,
        Argument(metavar="recipe", help="For plan only: a YAML file or a packaged recipe."),
    ] = None,
    data: DataOption = None,
    models: ModelsOption = None,
    dims: DimsOption = None,
    seeds: SeedsOption = None,
    assignments: SetOption = None,
    output_directory: Annotated[
        Path,
        Option("--out", metavar="DIR", envvar="CTRFLOW_OUT", help="The directory of all steps."),
    ] = Path("runs/by-step"),
    variant_names: Annotated[
        list[str] | None,
        Option("--variant", metavar="NAME", help="For train and evaluate; by default all."),
    ] = None,
) -> None:
    """Run one step on the outputs of the earlier steps."""
    recipe_options = (data, models, dims, seeds, assignments)
    if recipe_source is None and any(recipe_options):
        raise InputError(
            "--data, --models, --dims, --seeds and --set require a recipe: "
            "ctrflow step plan RECIPE [OPTIONS]"
        )
    recipe = load_recipe_with_options(recipe_source, *recipe_options) if recipe_source else None
    with freeze_gc():
        from ctrflow.cli.display import ProgressDisplay, print_results
        from ctrflow.runners.step_run import run_step

    with ProgressDisplay(reported_steps={name}) as display:
        result = run_step(name, recipe, output_directory, variant_names or (), display)
    if result.comparison:
        print_results(result.comparison, output_directory)
    result.require_success()
