"""Arguments and options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

lazy from ctrflow.config.recipe import Recipe
lazy from ctrflow.tasks.recipe_loader import load_recipe, parse_assignment

DATA_HELP = "A file, directory, glob, archive or URL."

RecipeArgument = Annotated[
    str,
    Argument(metavar="recipe", help="A YAML file, or a packaged recipe such as demo or criteo."),
]
DataOption = Annotated[str | None, Option(metavar="PATH", help=DATA_HELP)]
ModelsOption = Annotated[str | None, Option(metavar="fm,deepfm", help="The models to train.")]
DimsOption = Annotated[str | None, Option(metavar="8,16", help="Embedding dimensions.")]
SeedsOption = Annotated[
    int | None, Option(metavar="N", help="The number of seeds per model and dimension.")
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a recipe key; VALUE is YAML."),
]
RegisterOption = Annotated[
    str | None, Option(metavar="NAME", help="Add the best variant to MLflow's model registry.")
]
RegistryOption = Annotated[
    str | None, Option(metavar="HOST/PATH", help="The container registry that has the images.")
]

ModelArgument = Annotated[
    str,
    Argument(help="A model directory, a run directory (its best variant) or a models:/ URI."),
]
DataArgument = Annotated[str, Argument(help=DATA_HELP)]
FilePatternOption = Annotated[
    str | None,
    Option("--file", metavar="NAME", help="The files to read from a directory or an archive."),
]
EncodingOption = Annotated[str, Option(metavar="NAME", help="The character encoding of the data.")]
OutputFileOption = Annotated[
    Path, Option("--out", metavar="FILE", help="A .csv, .tsv, .jsonl or .parquet file to write.")
]
AllowShiftOption = Annotated[
    bool, Option("--allow-shift", help="Continue even if a field's values are mostly unknown.")
]


def load_recipe_with_options(
    recipe_source: str,
    data: str | None,
    models: str | None,
    dims: str | None,
    seeds: int | None,
    assignments: list[str] | None,
    other_options: Mapping[str, Any] | None = None,
) -> Recipe:
    """Load a recipe, then apply `--set` and the other options, which take precedence over it.

    `other_options` maps dotted recipe keys to values. An option that is None has no effect.
    """
    options = {
        "data.path": data,
        "models": models and _split_list(models),
        "dims": dims and [int(dim) if dim.isdecimal() else dim for dim in _split_list(dims)],
        "seeds": seeds,
        **(other_options or {}),
    }
    overrides = [parse_assignment(assignment) for assignment in assignments or ()]
    overrides += [(key, value) for key, value in options.items() if value is not None]
    return load_recipe(recipe_source, overrides)


def _split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()
