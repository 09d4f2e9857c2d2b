import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import load_recipe


def test_preprocess_settings_depend_on_the_content_of_a_local_text_model(tmp_path):
    def serialize_settings():
        recipe = load_recipe("skills", [("preprocess.text_model", str(tmp_path))])
        return recipe.get_step_configs()[2].model_dump_json()

    (tmp_path / "model.safetensors").write_bytes(b"first")
    original = serialize_settings()
    (tmp_path / ".DS_Store").write_bytes(b"ignored")
    assert serialize_settings() == original
    (tmp_path / "model.safetensors").write_bytes(b"other")
    assert serialize_settings() != original


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (
            "sample.shared_by",
            [0.6, 0.5],
            r"shared_by=\[0\.6, 0\.5\]: the first fraction must be less",
        ),
        ("columns.segments", ["Title"], "lists the column 'title' more than once"),
        ("models", ["deepfm"], "unknown model 'deepfm'; choose from gbdt, gbdt-no-salience"),
    ],
)
def test_invalid_settings_are_rejected(key, value, message):
    with pytest.raises(InputError, match=message):
        load_recipe("skills", [(key, value)])
