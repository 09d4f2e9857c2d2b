"""The `ctrflow export` command."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from ctrflow.cli.options import ModelArgument
from ctrflow.errors import InputError
from ctrflow.runners.gc_freeze import freeze_gc


def export_model(
    model_source: ModelArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory to write model.onnx to.")
    ],
    model_format: Annotated[Literal["onnx"], Option("--format", help="The format.")] = "onnx",
) -> None:
    """Write a click model as a graph from raw values to calibrated probabilities."""
    with freeze_gc():
        from ctrflow.serving.loader import load_model
        from ctrflow.tasks.classification.onnx_export.model import (
            list_non_ascii_fields,
            write_onnx_model,
        )
        from ctrflow.tasks.classification.predictor import ClickPredictor

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns that torchvision is absent.
    if not isinstance(model := load_model(model_source), ClickPredictor):
        raise InputError(f"{model_source}: export takes a click model, and {model.name} is not one")
    print(f"Exported {model.name}: {write_onnx_model(model, output_directory)}")
    if names := list_non_ascii_fields(model):
        print(f"note: pass the non-ASCII text of {', '.join(names)} in NFKC form and case-folded")
