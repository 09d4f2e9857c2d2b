"""Format and write the YAML file of `ctrflow init`, for any task."""

import os
from collections.abc import Iterable
from pathlib import Path

import yaml

from ctrflow.config.base import is_url
from ctrflow.config.data import DataConfig
from ctrflow.errors import InputError


def reject_existing_file(output_path: Path) -> None:
    if output_path.exists():
        raise InputError(f"{output_path} exists; choose another --out")


def write_recipe_file(
    output_path: Path, lines: Iterable[str], summary: str, decisions: Iterable[str]
) -> str:
    """Write `lines`, and return the message for the terminal."""
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_text("\n".join(lines), encoding="utf-8")
    message_lines = [
        f"Wrote {output_path}: {summary}.",
        *map(replace_unprintable, decisions),
        f"Review it, then: ctrflow run {output_path}",
    ]
    return "\n".join(message_lines)


def format_data_section(data: DataConfig, output_path: Path) -> list[str]:
    """Return the lines of `data`. A relative path becomes relative to `output_path`'s directory."""
    path = str(data.path)
    is_relative = not (is_url(path) or Path(path).is_absolute())
    settings = {
        "path": os.path.relpath(path, output_path.parent) if is_relative else path,
        "file": data.file,
        "encoding": None if data.encoding == "utf-8" else data.encoding,
    }
    return ["data:", *(f"  {key}: {format_yaml(x)}" for key, x in settings.items() if x)]


def format_yaml(value: object) -> str:
    """Return `value` as a single line of YAML, escaping any line breaks in it."""
    texts = (
        [*value, *value.values()]
        if isinstance(value, dict)
        else value
        if isinstance(value, list)
        else [value]
    )
    needs_escaping = any(isinstance(text, str) and not text.isprintable() for text in texts)
    text = yaml.safe_dump(
        [value],
        default_flow_style=True,
        default_style='"' if needs_escaping else None,
        allow_unicode=True,
        sort_keys=False,
        width=1 << 30,
    )
    return text.strip()[1:-1]


def replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
