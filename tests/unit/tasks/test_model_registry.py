import re
import sys

import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.classification.models.registry import MODELS
from ctrflow.tasks.model_registry import ModelRegistry
from ctrflow.tasks.model_spec import LazyFunction, ModelSpec
from ctrflow.tasks.recipe_loader import load_recipe
from tests.support.plugins import install_plugin, read_example_sources

SPEC_SOURCE = """
from ctrflow.tasks.classification.models.spec import FIRST_ORDER, make_additive_spec
SPEC = make_additive_spec("fwfm", [FIRST_ORDER])
"""


def load_demo(*models):
    return load_recipe("demo", [("models", models)])


def test_plugin_is_listed_after_builtins_and_imported_only_when_selected():
    default_models = load_recipe("criteo", [("data.path", "train.txt")]).models
    with install_plugin():
        assert list(MODELS) == [*MODELS.builtins, "fwfm"]
        assert load_recipe("criteo", [("data.path", "train.txt")]).models == default_models
        assert "ctrflow_fwfm" not in sys.modules
        with pytest.raises(InputError, match=r"unknown model 'fwm'; choose from fm, .*esmm, fwfm$"):
            load_demo("fwm")
        assert load_demo("FwFM").models == ("fwfm",)
        assert MODELS["fwfm"].term_names == ("first-order", "fwfm")
        assert "ctrflow_fwfm.layer" not in sys.modules


def test_plugin_with_a_builtin_name_is_rejected():
    with install_plugin(entry_point="fm = ctrflow_fwfm:SPEC"):
        message = "^duplicate model name 'fm': it is defined by ctrflow and ctrflow-fwfm; "
        with pytest.raises(InputError, match=message):
            load_demo("fm")


def test_two_plugins_with_one_name_are_rejected():
    with install_plugin(), install_plugin({}, name="other"):
        message = "^duplicate model name 'fwfm': it is defined by ctrflow-fwfm and other; "
        with pytest.raises(InputError, match=message):
            load_demo("fwfm")


def test_duplicate_builtin_name_is_rejected():
    specs = [ModelSpec(name="fm", fit=print, load=print) for _ in range(2)]
    with pytest.raises(ValueError, match="duplicate built-in model name 'fm'"):
        ModelRegistry(ModelSpec, specs)


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("fwfm", "import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("fwfm", "raise ValueError('two\\nlines')", "ValueError: two lines"),
        ("fwfm", "", "AttributeError: module 'broken' has no attribute 'SPEC'"),
        ("fwfm", "SPEC = 3", "broken:SPEC has type int, expected ClassifierSpec"),
        ("other", SPEC_SOURCE, "broken:SPEC has the different name 'fwfm'"),
        ("a.b", SPEC_SOURCE, "the name must match [a-z][a-z0-9_-]{0,49}"),
    ],
    ids=["import", "exception", "attribute", "type", "different-name", "invalid-name"],
)
def test_broken_plugin_gives_one_line_and_affects_no_other_model(name, source, reason):
    with install_plugin({"broken.py": source}, f"{name} = broken:SPEC"):
        assert load_demo("fm").models == ("fm",)
        with pytest.raises(InputError) as raised:
            load_demo(name)
    expected = f"cannot load model '{name}' from plugin ctrflow-fwfm 0.1.0: {reason}"
    assert str(raised.value) == expected


def test_lazy_function_reports_an_import_error_in_one_line():
    message = "cannot import absent:build: ModuleNotFoundError: No module named 'absent'"
    with pytest.raises(InputError, match=f"^{re.escape(message)}$"):
        LazyFunction("absent:build")()


@pytest.mark.parametrize(
    ("module", "sources", "hashed_file"),
    [
        ("ctrflow_fwfm", read_example_sources(), "ctrflow_fwfm/layer.py"),
        ("single", {"single.py": SPEC_SOURCE}, "single.py"),
        ("outer.inner", {"outer/__init__.py": "", "outer/inner.py": SPEC_SOURCE}, "outer/a/b.py"),
        ("namespace.inner", {"namespace/inner/__init__.py": SPEC_SOURCE}, "namespace/inner/a.py"),
    ],
    ids=["package", "module", "submodule", "namespace"],
)
def test_source_hash_covers_the_plugins_package_only(module, sources, hashed_file):
    def get_source_hash(changes):
        with install_plugin(sources | changes, f"fwfm = {module}:SPEC"):
            return MODELS.get_plugin_info("fwfm").source_hash

    original = get_source_hash({})
    assert get_source_hash({"namespace/unrelated.py": ""}) == original
    assert get_source_hash({hashed_file: sources.get(hashed_file, "") + "# Edited."}) != original
