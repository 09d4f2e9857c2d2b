"""The base class of all settings and stored summaries, and access to nested settings."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from ctrflow.errors import InputError

Count = Annotated[int, Field(ge=1, strict=True)]
Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]


class BaseConfig(BaseModel):
    """An immutable record that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested dicts to one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= flatten_settings(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def set_dotted_key(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set `key` in the nested `settings`, creating the sections that it lacks."""
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(settings.get(section), dict):
            settings[section] = {}
        settings = settings[section]
    settings[name] = value


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]*://", location) is not None


def is_model_uri(source: str) -> bool:
    return source.startswith(("models:/", "runs:/"))


def reject_url_credentials(location: str) -> str:
    """Return `location`, unless it is a URL with user info or a query, which may hold a secret."""
    if is_url(location) and re.search(r"^[^/]*//[^/]*@|\?", location):
        raise InputError(
            "a URL with a login or a query would be stored and logged with the run; "
            "pass credentials through the environment or a secret"
        )
    return location
