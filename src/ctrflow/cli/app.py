"""The `ctrflow` program: registers the commands, and prints expected errors without a traceback."""

import sys
from collections.abc import Callable
from typing import Annotated
lazy from importlib.metadata import version

import typer

from ctrflow.cli.cache import manage_cache
from ctrflow.cli.compile import compile_pipeline
from ctrflow.cli.evaluate import evaluate
from ctrflow.cli.export import export_model
from ctrflow.cli.fetch import fetch_results
from ctrflow.cli.init import create_recipe
from ctrflow.cli.predict import predict
from ctrflow.cli.recommend import recommend
from ctrflow.cli.run import run
from ctrflow.cli.step import step
from ctrflow.cli.submit import submit_pipeline
from ctrflow.cli.ui import start_ui
from ctrflow.errors import CtrflowError

COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "init": create_recipe,
    "predict": predict,
    "evaluate": evaluate,
    "export": export_model,
    "recommend": recommend,
    "step": step,
    "compile": compile_pipeline,
    "submit": submit_pipeline,
    "fetch": fetch_results,
    "cache": manage_cache,
    "ui": start_ui,
}

app = typer.Typer(
    help="Train and compare click models and recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, function in COMMANDS.items():
    app.command(name)(function)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"ctrflow {version('ctrflow')}")
        raise typer.Exit


@app.callback()
def _accept_global_options(
    show_version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except (CtrflowError, OSError) as error:
        sys.exit("\n".join(f"error: {line}" for line in str(error).splitlines()))
