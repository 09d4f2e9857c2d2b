"""The description of one model, for any task. Does not import PyTorch."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ctrflow.config.base import BaseConfig
from ctrflow.errors import InputError


@dataclass(frozen=True)
class LazyFunction:
    """A function that is imported on its first call, so that a `ModelSpec` needs no PyTorch."""

    path: str
    """`package.module:function`."""

    def resolve(self) -> Callable[..., Any]:
        """Import the function and return it."""
        try:
            function: Callable[..., Any] = pkgutil.resolve_name(self.path)
        except Exception as error:
            message = f"cannot import {self.path}: {type(error).__name__}: {error}"
            raise InputError(message) from error
        return function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.resolve()(*args, **kwargs)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model's name, settings and functions. Each task's subclass defines their signatures."""

    name: str
    fit: Callable[..., Any]
    load: Callable[..., Any]
    settings: frozenset[str] = frozenset()
    """The shared settings that it reads, such as `embedding_dim` or `network.dropout`.

    Other `network` and `train` settings are excluded from its variants and their cache keys.
    """
    config_class: type[BaseConfig] | None = None
    """The schema of its settings under `network.<name>`."""
    is_baseline: bool = False
    required_columns: tuple[str, ...] = ()
    """The keys under `columns` that a recipe must set."""

    def reads_setting(self, key: str) -> bool:
        """Whether the setting with the dotted `key` affects this model."""
        is_model_section = key.split(".")[:2] == ["network", self.name]
        return key in self.settings or (is_model_section and self.config_class is not None)


def list_setting_keys(section: str, config_class: type[BaseConfig]) -> frozenset[str]:
    """Return `<section>.<field>` for each field of `config_class`."""
    return frozenset(f"{section}.{name}" for name in config_class.model_fields)
