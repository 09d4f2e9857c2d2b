"""The `ctrflow cache` command."""

from typing import Annotated

from typer import Option

from ctrflow.errors import InputError
lazy from ctrflow.environment import get_home_directory
lazy from ctrflow.runners.workspace import measure_cache_usage, measure_mlflow_bytes, prune_cache


def manage_cache(
    prune: Annotated[
        bool,
        Option("--prune", help="Delete cache entries, checkpoints, stored DataFrames and logs."),
    ] = False,
    days: Annotated[
        float,
        Option(min=0, metavar="N", help="With --prune, keep entries used in the last N days."),
    ] = 0,
) -> None:
    """Show the size of the step cache, or prune it.

    Run directories and the MLflow store are never pruned.
    """
    if days and not prune:
        raise InputError("--days requires --prune")
    home = get_home_directory()
    if not prune:
        print(home)
        for name, usage in measure_cache_usage(home).items():
            print(f"{name:12}{_format_size(usage.size_bytes):>12}  {usage.entry_count:,} entries")
        print(f"{'MLflow':12}{_format_size(measure_mlflow_bytes(home)):>12}  never pruned")
    elif home.is_dir():
        usage = prune_cache(home, min_age_days=days)
        print(f"Pruned {usage.entry_count:,} entries, {_format_size(usage.size_bytes)}")
    else:
        print(f"Nothing to prune: {home} does not exist")


def _format_size(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB"
