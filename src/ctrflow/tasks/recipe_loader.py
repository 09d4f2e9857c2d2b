"""Load a recipe from a YAML file and overrides, or from the JSON that the steps receive."""

import json
import os
from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ctrflow.config.base import is_model_uri, is_url, set_dotted_key
from ctrflow.config.data import PATH_KEYS
from ctrflow.config.recipe import Recipe
from ctrflow.config.validation import describe_validation_error
from ctrflow.errors import InputError
from ctrflow.tasks.registry import infer_task

MAX_RECIPE_BYTES = 1 << 20
MAX_EXPANDED_TOKENS = 1 << 20
"""The limit on a recipe's JSON tokens after its YAML aliases are expanded."""
SIDE_TABLE_KEYS = ("skills", "members", "labels", "applicants")
"""The keys under `data` that name a side table."""


def parse_recipe(recipe_json: str) -> Recipe:
    return validate_recipe(json.loads(recipe_json))


def validate_recipe(settings: dict[str, Any]) -> Recipe:
    recipe_class: type[Recipe] = infer_task(settings).recipe_class
    try:
        return recipe_class.model_validate(settings)
    except ValidationError as error:
        raise InputError(describe_validation_error(error, recipe_class)) from error


def list_packaged_recipes() -> dict[str, Path]:
    directory = Path(str(files("ctrflow") / "pipelines" / "recipes"))
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


def load_recipe(name: str, overrides: Iterable[tuple[str, Any]] = ()) -> Recipe:
    """Read a packaged recipe or a YAML file, then set each dotted key of `overrides`.

    A path in the file is relative to the file, and one in `overrides` to the working directory.
    """
    packaged_recipes = list_packaged_recipes()
    path = packaged_recipes.get(name, Path(name))
    if not path.is_file():
        raise InputError(
            f"no recipe '{name}': expected a YAML file or one of {', '.join(packaged_recipes)}"
        )
    settings = _read_settings(path)
    settings.setdefault("name", path.stem)
    if path.name == "recipe.yaml" and path.with_name("results.csv").is_file():
        settings.pop("register_as", None)  # A run directory written by 0.3.0 still has it.
    _resolve_paths(settings, path.parent)
    for key, value in overrides:
        set_dotted_key(settings, key, value)
    _resolve_paths(settings, Path())
    return validate_recipe(settings)


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split the argument of `--set` into a dotted key and a value parsed as YAML."""
    key, separator, value = text.partition("=")
    if not separator:
        raise InputError(f"--set takes KEY=VALUE, not '{text}'")
    return key.strip(), _parse_yaml(value, f"--set {key}")


def _read_settings(path: Path) -> dict[str, Any]:
    if (size := path.stat().st_size) > MAX_RECIPE_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, which exceeds the limit of {MAX_RECIPE_BYTES:,} for a "
            "recipe; pass a data file with --data"
        )
    settings = _parse_yaml(path.read_bytes(), str(path))
    if not isinstance(settings, dict):
        raise InputError(
            f"{path} is not a recipe: expected a YAML mapping; pass a data file with --data"
        )
    return settings


def _parse_yaml(text: str | bytes, source_name: str) -> Any:
    try:
        parsed = yaml.safe_load(text)
        # Aliases can form a cycle, or expand a few lines exponentially.
        tokens = json.JSONEncoder(default=str, skipkeys=True).iterencode(parsed)
        if next(islice(tokens, MAX_EXPANDED_TOKENS, None), None):
            raise ValueError(f"its aliases expand to more than {MAX_EXPANDED_TOKENS:,} tokens")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{source_name} is not valid YAML: {reason}") from error
    return parsed


def _resolve_paths(settings: dict[str, Any], directory: Path) -> None:
    """Make the paths in `settings` absolute, relative to `directory`."""
    data = _get_section(settings, "data")
    columns = _get_section(settings, "columns")
    preprocess = _get_section(settings, "preprocess")

    def resolve_path(section: Any, key: str, is_local: Callable[[str, Path], bool]) -> None:
        value = section.get(key) if isinstance(section, dict) else None
        if isinstance(value, str) and not is_url(value):
            path = (directory / os.path.expanduser(value)).absolute()  # noqa: PTH111
            if is_local(value, path):
                section[key] = str(path)

    for key in PATH_KEYS:
        resolve_path(data, key, lambda value, path: True)
    if isinstance(data.get("path"), str):
        data["generated_rows"] = None
    # A text model may also be a hub's name, and a side table may also be relative to the data.
    resolve_path(preprocess, "text_model", _is_local_model)
    resolve_path(
        _get_section(settings, "train"), "warm_start", lambda value, path: not is_model_uri(value)
    )
    resolve_path(columns, "items", _is_relative_to_recipe)
    for key in SIDE_TABLE_KEYS:
        resolve_path(data, key, _is_relative_to_recipe)
    if isinstance(columns.get("joins"), list):
        for join in columns["joins"]:
            resolve_path(join, "file", _is_relative_to_recipe)


def _get_section(settings: dict[str, Any], name: str) -> dict[str, Any]:
    """Return the section `name`, or an empty dict if it is missing or is not a mapping."""
    section = settings.get(name)
    return section if isinstance(section, dict) else {}


def _is_local_model(value: str, path: Path) -> bool:
    return value.startswith(("./", "../", "~/")) or (bool(value) and os.path.isdir(path))  # noqa: PTH112


def _is_relative_to_recipe(value: str, path: Path) -> bool:
    return value.startswith(("./", "~/")) or ("/" in value and os.path.isfile(path))  # noqa: PTH113
