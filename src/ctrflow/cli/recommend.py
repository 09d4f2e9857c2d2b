"""The `ctrflow recommend` command."""

from typing import Annotated

from typer import Option

from ctrflow.cli.options import (
    AllowShiftOption,
    DataArgument,
    EncodingOption,
    FilePatternOption,
    ModelArgument,
    OutputFileOption,
)
from ctrflow.runners.gc_freeze import freeze_gc


def recommend(
    model: ModelArgument,
    history: DataArgument,
    output_path: OutputFileOption,
    k: Annotated[int, Option("--k", min=1, metavar="N", help="The number of items per user.")] = 10,
    repeats: Annotated[
        bool | None,
        Option(help="Allow items from the user's history; by default, as in the evaluation."),
    ] = None,
    clusters: Annotated[
        int, Option(min=0, metavar="N", help="two-tower: retrieve each list from N item clusters.")
    ] = 0,
    items: Annotated[
        str | None, Option(metavar="PATH", help="two-tower: a table of new or changed items.")
    ] = None,
    file_pattern: FilePatternOption = None,
    encoding: EncodingOption = "utf-8",
    allow_shift: AllowShiftOption = False,
) -> None:
    """Write the top K items for each user in a table of events."""
    with freeze_gc():
        from ctrflow.config.data import normalize_encoding
        from ctrflow.data.io.locations import Location
        from ctrflow.serving.recommend import RecommendOptions, recommend_file

    options = RecommendOptions(
        k, repeats, clusters, items, normalize_encoding(encoding), allow_shift
    )
    print(recommend_file(model, Location(history, file_pattern), output_path, options))
