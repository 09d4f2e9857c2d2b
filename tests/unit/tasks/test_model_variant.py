import json

import pytest
from safetensors.torch import save_file

from ctrflow import environment
from ctrflow.errors import InputError
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.models.registry import load_classifier
from ctrflow.tasks.recipe_loader import load_recipe, parse_recipe
from ctrflow.training.checkpoint import Checkpoint
from tests.support.networks import FIELDS
from tests.support.plugins import install_plugin, read_example_sources


def load_demo(**overrides):
    return load_recipe("demo", [("models", ["fm", "fwfm"]), ("dims", [4]), *overrides.items()])


def edit_example(file, old, new):
    sources = read_example_sources()
    assert old in sources[f"ctrflow_fwfm/{file}"]
    return sources | {f"ctrflow_fwfm/{file}": sources[f"ctrflow_fwfm/{file}"].replace(old, new)}


def test_plugin_settings_reach_only_the_plugins_variants():
    with install_plugin():
        default_fm, default_fwfm = load_demo().expand_variants()
        recipe = load_demo(**{"network.fwfm.rank": 3})
        fm, fwfm = parse_recipe(recipe.model_dump_json()).expand_variants()
        assert Variant.model_validate_json(fwfm.model_dump_json()) == fwfm
    assert fm.model_dump_json() == default_fm.model_dump_json()
    assert "plugin" not in json.loads(fm.model_dump_json())
    assert json.loads(default_fwfm.model_dump_json())["network"]["fwfm"] == {"rank": "full"}
    assert fwfm.get_model_config().rank == 3
    assert (fm.distributions, fwfm.distributions) == ((), ("ctrflow-fwfm",))


def test_grid_varies_one_plugin_setting_and_preserves_the_others():
    sources = edit_example("__init__.py", '= "full"', '= "full"\n    scale: float = 1.0')
    with install_plugin(sources):
        recipe = load_demo(grid={"network.fwfm.rank": [2, "full"]}, network={"fwfm": {"scale": 5}})
        fm, *variants = recipe.expand_variants()
    assert fm.name == "fm-d4-s0"
    assert {variant.name: dict(variant.get_model_config()) for variant in variants} == {
        "fwfm-d4-fwfm.rank=2-s0": {"rank": 2, "scale": 5},
        "fwfm-d4-fwfm.rank=full-s0": {"rank": "full", "scale": 5},
    }


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("network.fwfm.rnak", 2, "unknown key 'network.fwfm.rnak'; .* 'network.fwfm.rank'"),
        ("network.fwfm.rank", 0, "network.fwfm.rank cannot be 0: expected greater than or equal"),
        ("network.fwfm", 2, "network.fwfm cannot be 2: expected a "),
        ("network.fm.rank", 2, "unknown key 'network.fm'"),
        ("grid", {"network.fwfm.rank": [0]}, "grid: network.fwfm.rank cannot be 0"),
        ("grid", {"network.fwfm.rnak": [2]}, "grid: unknown key 'network.fwfm.rnak'"),
    ],
)
def test_invalid_plugin_setting_is_reported_by_its_dotted_key(key, value, message):
    with install_plugin(), pytest.raises(InputError, match=f"^{message}"):
        load_demo(**{key: value})


def test_model_named_after_a_shared_setting_is_rejected():
    sources = edit_example("__init__.py", 'spec("fwfm"', 'spec("gate"')
    with (
        install_plugin(sources, "gate = ctrflow_fwfm:SPEC"),
        pytest.raises(InputError, match=r"model 'gate' must be renamed: network\.gate is reserved"),
    ):
        load_demo(models=["gate"])


def test_plugin_edit_changes_only_the_plugins_checkpoint_key(encoded, tmp_path, monkeypatch):
    def list_checkpoints(sources):
        with install_plugin(sources):
            variants = load_demo().expand_variants()
            return [Checkpoint.from_variant(encoded, variant) for variant in variants]

    monkeypatch.setenv(environment.CHECKPOINTS, str(tmp_path))
    fm, fwfm = list_checkpoints(read_example_sources())
    edited_fm, edited_fwfm = list_checkpoints(edit_example("layer.py", "0.1 *", "0.2 *"))
    assert edited_fm == fm
    assert edited_fwfm != fwfm


def test_stored_variant_needs_a_plugin_that_matches_its_weights(tmp_path):
    weights_path = tmp_path / "weights.safetensors"
    with install_plugin():
        variant = Variant(model="fwfm", embedding_dim=4)
        save_file(AdditiveModel(variant, FIELDS).state_dict(), weights_path)

    def load_stored_model():
        stored_variant = Variant.model_validate_json(variant.model_dump_json())
        return load_classifier(stored_variant, FIELDS, weights_path)

    with install_plugin(edit_example("layer.py", "0.1 *", "0.2 *")):
        assert list(load_stored_model().terms) == ["fwfm"]
    with (
        install_plugin(edit_example("layer.py", "self.weight", "self.renamed")),
        pytest.raises(InputError, match=r"do not match the installed plugin; .*fwfm==0\.1\.0"),
    ):
        load_stored_model()
    with pytest.raises(InputError) as raised:
        load_stored_model()
    expected = "model 'fwfm' requires the plugin ctrflow-fwfm==0.1.0, which is not installed"
    assert str(raised.value) == expected


def test_recipe_must_set_a_plugins_required_columns():
    sources = read_example_sources()
    sources["ctrflow_fwfm/__init__.py"] += (
        "import dataclasses\nSPEC = dataclasses.replace(SPEC, required_columns=('time',))"
    )
    with install_plugin(sources):
        assert load_demo(**{"columns.time": "hour"}).models == ("fm", "fwfm")
        with pytest.raises(InputError, match=r"^fwfm requires columns\.time$"):
            load_demo()
