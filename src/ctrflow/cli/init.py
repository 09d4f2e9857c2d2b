"""The `ctrflow init` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ctrflow.cli.options import DataArgument, EncodingOption, FilePatternOption
from ctrflow.errors import InputError
lazy from ctrflow.config.data import normalize_encoding
lazy from ctrflow.data.inference.recipe_template import write_recipe_template
lazy from ctrflow.tasks.recommendation.recipe_template import write_event_recipe_template


def create_recipe(
    data: DataArgument,
    output_path: Annotated[Path, Option("--out", metavar="FILE", help="The recipe file to write.")],
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The label column's name, or its 1-based index if unnamed."),
    ] = None,
    user: Annotated[
        str | None, Option(metavar="COLUMN", help="For a recommender: the user column, likewise.")
    ] = None,
    item: Annotated[
        str | None, Option(metavar="COLUMN", help="For a recommender: the item column, likewise.")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="VALUE", help="The label value of the positive class.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="For ratings: values above it are positive, and below negative.")
    ] = None,
    file_pattern: FilePatternOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Infer the columns of a table, and write a click model's or a recommender's recipe."""
    encoding = normalize_encoding(encoding)
    if label is not None and user is None and item is None:
        summary = write_recipe_template(
            data, label, output_path, threshold, file_pattern, encoding, positive
        )
    elif label is None and user is not None and item is not None:
        if positive is not None:
            raise InputError("--positive requires --label")
        summary = write_event_recipe_template(
            data, user, item, output_path, threshold, file_pattern, encoding
        )
    else:
        raise InputError(
            "pass either --label for a click model, or --user and --item for a recommender"
        )
    print(summary)
