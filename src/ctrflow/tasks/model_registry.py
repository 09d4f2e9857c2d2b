"""A task's models by name: the built-in ones, and those that installed plugins declare."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from itertools import accumulate
from pathlib import Path

from ctrflow.artifacts.manifest import hash_file, hash_json
from ctrflow.config.base import BaseConfig
from ctrflow.errors import InputError
from ctrflow.tasks.model_spec import ModelSpec

MODEL_NAME_PATTERN = "[a-z][a-z0-9_-]{0,49}"
"""A model's name is part of file names and of dotted recipe keys."""


class PluginInfo(BaseConfig):
    """Identifies the code of a plugin's model."""

    distribution: str
    version: str
    source_hash: str


class ModelRegistry[Spec: ModelSpec](Mapping[str, Spec]):
    """Iterates over the built-in names in order, then over the plugins' names alphabetically.

    A plugin is imported only when its model is looked up, so a broken one affects no other model.
    """

    def __init__(
        self, spec_class: type[Spec], specs: Iterable[Spec], entry_point_group: str | None = None
    ) -> None:
        self.spec_class = spec_class
        self.entry_point_group = entry_point_group
        self.builtins: dict[str, Spec] = {}
        self._plugins: dict[str, tuple[Spec, PluginInfo]] = {}
        for spec in specs:
            if self.builtins.setdefault(spec.name, spec) is not spec:
                raise ValueError(f"duplicate built-in model name '{spec.name}'")

    def __getitem__(self, name: str) -> Spec:
        return self.builtins[name] if name in self.builtins else self._get_plugin(name)[0]

    def __contains__(self, name: object) -> bool:
        return name in self.builtins or name in self._entry_points

    def __iter__(self) -> Iterator[str]:
        yield from self.builtins
        yield from sorted(self._entry_points.keys() - self.builtins.keys())

    def __len__(self) -> int:
        return len(self.builtins.keys() | self._entry_points.keys())

    def validate_name(self, name: str) -> str:
        """Return `name` in lower case, if it identifies exactly one model, which can be loaded."""
        key = name.lower()
        if key not in self:
            raise ValueError(f"unknown model '{name}'; choose from {', '.join(self)}")
        if key in self._entry_points:
            self._get_plugin(key)
        return key

    def get_plugin_info(self, name: str) -> PluginInfo | None:
        """Return the plugin that defines the model `name`, or None for a built-in model."""
        return None if name in self.builtins else self._get_plugin(name)[1]

    @cached_property
    def _entry_points(self) -> dict[str, list[EntryPoint]]:
        by_name: dict[str, list[EntryPoint]] = {}
        if self.entry_point_group:
            for entry_point in entry_points(group=self.entry_point_group):
                by_name.setdefault(entry_point.name.lower(), []).append(entry_point)
        return by_name

    def _get_plugin(self, name: str) -> tuple[Spec, PluginInfo]:
        if name not in self._plugins:
            self._plugins[name] = self._load_plugin(self._get_unique_entry_point(name))
        return self._plugins[name]

    def _get_unique_entry_point(self, name: str) -> EntryPoint:
        providers = sorted(_get_distribution(point)[0] for point in self._entry_points[name])
        if name in self.builtins:
            providers.insert(0, "ctrflow")
        if len(providers) > 1:
            raise InputError(
                f"duplicate model name '{name}': it is defined by {' and '.join(providers)}; "
                "rename or uninstall one plugin"
            )
        return self._entry_points[name][0]

    def _load_plugin(self, entry_point: EntryPoint) -> tuple[Spec, PluginInfo]:
        distribution, version = _get_distribution(entry_point)
        prefix = f"cannot load model '{entry_point.name}' from plugin {distribution} {version}"
        if not re.fullmatch(MODEL_NAME_PATTERN, entry_point.name):
            raise InputError(f"{prefix}: the name must match {MODEL_NAME_PATTERN}")
        try:
            spec = entry_point.load()
        except Exception as error:
            raise InputError(f"{prefix}: {type(error).__name__}: {error}") from error
        if not isinstance(spec, self.spec_class):
            raise InputError(
                f"{prefix}: {entry_point.value} has type {type(spec).__name__}, "
                f"expected {self.spec_class.__name__}"
            )
        if spec.name != entry_point.name:
            raise InputError(f"{prefix}: {entry_point.value} has the different name '{spec.name}'")
        source_hash = _hash_package(entry_point.module)
        return spec, PluginInfo(distribution=distribution, version=version, source_hash=source_hash)


def _get_distribution(entry_point: EntryPoint) -> tuple[str, str]:
    """Return the name and version of the distribution that declares `entry_point`."""
    assert entry_point.dist is not None
    return entry_point.dist.name, entry_point.dist.version


def _hash_package(module_name: str) -> str:
    """Hash the Python files of the outermost package that contains an imported module.

    For a module in no regular package, hash the module, or the namespace package that it is in.
    """
    names = list(accumulate(module_name.split("."), "{}.{}".format))
    modules = [sys.modules[name] for name in names]
    packages = [module for module in modules if hasattr(module, "__path__")]
    if not packages:
        return hash_file(Path(str(modules[0].__file__)))[:16]
    # Other distributions can share a namespace package, which has no __file__.
    root = next((package for package in packages if package.__file__), packages[-1])
    hashes = {
        path.relative_to(directory).as_posix(): hash_file(path)
        for directory in root.__path__
        for path in Path(directory).rglob("*.py")
    }
    return hash_json(hashes)[:16]
