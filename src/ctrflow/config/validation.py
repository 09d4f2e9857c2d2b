"""Convert a pydantic ValidationError to a one-line message that names the dotted key."""

import difflib
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

LENGTH_ERROR_MESSAGES = {
    "too_short": "cannot be empty",
    "missing": "has too few values",
    "too_long": "has too many values",
}
EXPECTED_TYPE_DESCRIPTIONS = {
    "tuple_type": "a list in square brackets",
    "model_type": "a section of keys",
}
MAX_VALUE_LENGTH = 60


def describe_validation_error(error: ValidationError, root: type[BaseModel]) -> str:
    """Describe the first error in `error`, which validating the class `root` raised."""
    first_error = error.errors()[0]
    error_type, location = first_error["type"], first_error["loc"]
    key_path, section = _resolve_location(root, location)
    key = ".".join(key_path)
    if error_type == "extra_forbidden" and section:
        return _describe_unknown_key(key_path, str(location[-1]), section)
    if error_type == "value_error":
        return first_error["msg"].removeprefix("Value error, ")
    if error_type == "missing" and isinstance(location[-1], str):
        return f"{key} is missing"
    if error_type == "string_pattern_mismatch":  # The value is omitted: it may be a secret.
        return f"{key} does not have the form {first_error['ctx']['pattern']}"
    if error_type in LENGTH_ERROR_MESSAGES:
        return f"{key} {LENGTH_ERROR_MESSAGES[error_type]}"
    expected = " or ".join(_list_expectations(error, root, key_path))
    return f"{key} cannot be {_format_value(first_error['input'])}: expected {expected}"


def _describe_unknown_key(section_path: list[str], name: str, section: type[BaseModel]) -> str:
    if similar_names := difflib.get_close_matches(name, section.model_fields, n=1):
        hint = f"did you mean '{'.'.join([*section_path, *similar_names])}'?"
    else:
        hint = f"known keys: {', '.join(section.model_fields) or 'none'}"
    return f"unknown key '{'.'.join([*section_path, name])}'; {hint}"


def _list_expectations(
    error: ValidationError, root: type[BaseModel], key_path: list[str]
) -> list[str]:
    """List what the key accepts. A key of a union type has one error for each member."""
    expectations = []
    for details in error.errors():
        error_key_path, _ = _resolve_location(root, details["loc"])
        if error_key_path == key_path and details["type"] not in LENGTH_ERROR_MESSAGES:
            message = details["msg"].removeprefix("Input should be ")
            expectations.append(EXPECTED_TYPE_DESCRIPTIONS.get(details["type"], message))
    return list(dict.fromkeys(expectations))


def _format_value(value: object) -> str:
    if isinstance(value, list | dict):
        return f"a {type(value).__name__}"
    return " ".join(str(value)[:MAX_VALUE_LENGTH].split())


def _resolve_location(
    root: type[BaseModel], location: tuple[int | str, ...]
) -> tuple[list[str], type[BaseModel] | None]:
    """Return the prefix of `location` that consists of keys, and the section class there."""
    key_path: list[str] = []
    annotation: Any = root
    for part in map(str, location):
        if get_origin(annotation) is dict:
            annotation = get_args(annotation)[1]
        elif (section := _get_section_class(annotation)) and part in section.model_fields:
            annotation = section.model_fields[part].annotation
        else:
            break
        key_path.append(part)
    return key_path, _get_section_class(annotation)


def _get_section_class(annotation: Any) -> type[BaseModel] | None:
    """Return the pydantic model in `annotation`, which may be a union."""
    for member in (annotation, *get_args(annotation)):
        if isinstance(member, type) and issubclass(member, BaseModel):
            return member
    return None
