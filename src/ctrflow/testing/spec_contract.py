"""The contract of a `ModelSpec`, for any task."""

import re
import subprocess
import sys
from collections.abc import Collection
from typing import ClassVar

import pytest

from ctrflow.config.base import flatten_settings
from ctrflow.tasks.model_registry import MODEL_NAME_PATTERN
from ctrflow.tasks.model_spec import LazyFunction, ModelSpec
from ctrflow.tasks.registry import get_task


class ModelSpecContract:
    """Subclass it, and set `task_name` and `model_names`."""

    task_name: ClassVar[str]
    model_names: ClassVar[Collection[str]]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "model_name" in metafunc.fixturenames:
            metafunc.parametrize("model_name", list(self.model_names), scope="class")
        if "plugin_name" in metafunc.fixturenames:
            builtins = get_task(self.task_name).models.builtins
            plugin_names = [name for name in self.model_names if name not in builtins]
            metafunc.parametrize("plugin_name", plugin_names)

    @pytest.fixture(scope="class")
    @classmethod
    def spec(cls, model_name: str) -> ModelSpec:
        spec: ModelSpec = get_task(cls.task_name).models[model_name]
        return spec

    def test_name_is_valid_and_unique(self, spec: ModelSpec) -> None:
        assert re.fullmatch(MODEL_NAME_PATTERN, spec.name)
        assert get_task(self.task_name).models.validate_name(spec.name.upper()) == spec.name

    def test_fit_and_load_are_importable(self, spec: ModelSpec) -> None:
        for function in (spec.fit, spec.load):
            assert callable(function.resolve() if isinstance(function, LazyFunction) else function)

    def test_settings_and_required_columns_are_recipe_keys(self, spec: ModelSpec) -> None:
        recipe_class = get_task(self.task_name).recipe_class
        fields = recipe_class.variant_class.model_fields
        sections = {name: fields[name].default.model_dump() for name in ("network", "train")}
        assert spec.settings <= {"embedding_dim", *flatten_settings(sections)}
        columns = recipe_class.model_fields["columns"].default
        assert [key for key in spec.required_columns if not hasattr(columns, key)] == []

    def test_plugin_imports_without_pytorch(self, plugin_name: str) -> None:
        """The steps that plan, evaluate and report run in an image that has no PyTorch."""
        script = (
            "import sys; from ctrflow.tasks.registry import get_task; "
            "get_task(sys.argv[1]).models[sys.argv[2]]; print(*sys.modules)"
        )
        command = [sys.executable, "-c", script, self.task_name, plugin_name]
        assert "torch" not in subprocess.check_output(command, text=True).split()
