"""The `ctrflow predict` command."""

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


def predict(
    model: ModelArgument,
    data: DataArgument,
    output_path: OutputFileOption,
    passthrough_columns: Annotated[
        list[str] | None,
        Option("--keep", metavar="COLUMN", help="Copy this column to the output, with the ids."),
    ] = None,
    file_pattern: FilePatternOption = None,
    encoding: EncodingOption = "utf-8",
    allow_shift: AllowShiftOption = False,
) -> None:
    """Score raw rows with a click, rating or skills model, in input order."""
    with freeze_gc():
        from ctrflow.config.data import normalize_encoding
        from ctrflow.serving.batch import predict_file

    summary = predict_file(
        model,
        data,
        file_pattern,
        output_path,
        passthrough_columns or (),
        normalize_encoding(encoding),
        allow_shift,
    )
    print(summary)
