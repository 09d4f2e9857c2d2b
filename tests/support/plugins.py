"""Make a plugin importable and discoverable in this process, without running an installer."""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from ctrflow.tasks.classification.models.registry import MODELS
from tests.support.paths import REPOSITORY

EXAMPLE_PLUGIN = REPOSITORY / "examples" / "fwfm_plugin"


def read_example_sources():
    """Return the example plugin's files, by their path in site-packages."""
    root = EXAMPLE_PLUGIN / "src"
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.rglob("*.py")}


@contextmanager
def install_plugin(
    sources=None, entry_point="fwfm = ctrflow_fwfm:SPEC", name="ctrflow-fwfm", registry=MODELS
):
    """Add version 0.1.0 of the distribution `name`, by default the example, to `sys.path`."""
    metadata_directory = f"{name.replace('-', '_')}-0.1.0.dist-info"
    group = registry.entry_point_group
    files = (read_example_sources() if sources is None else sources) | {
        f"{metadata_directory}/METADATA": f"Name: {name}\nVersion: 0.1.0\n",
        f"{metadata_directory}/entry_points.txt": f"[{group}]\n{entry_point}\n",
    }
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        for relative_path, text in files.items():
            path = Path(directory, relative_path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        patch.syspath_prepend(directory)
        _clear_registry_caches(registry)
        try:
            yield
        finally:
            _clear_registry_caches(registry)
            packages = {Path(relative_path).parts[0].removesuffix(".py") for relative_path in files}
            for module_name in list(sys.modules):
                if module_name.partition(".")[0] in packages:
                    del sys.modules[module_name]


def _clear_registry_caches(registry):
    vars(registry).pop("_entry_points", None)
    registry._plugins.clear()
