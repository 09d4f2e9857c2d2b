import math
import shutil

import numpy as np
import pytest

from ctrflow.errors import InputError
from ctrflow.tasks.skills.config import fingerprint_text_model
from ctrflow.tasks.skills.features import FeatureCard, FeatureExtractor, compute_group_similarity
from tests.support.paths import STORED


def test_group_similarity_excludes_the_skill_itself():
    vectors = np.array([[1, 0], [0, 1], [0.6, 0.8]], np.float32)
    values = compute_group_similarity(vectors, np.array([0, 0, 0, 0, 1]), np.array([0, 1, 2, 2, 0]))
    expected = [
        0.6 / math.hypot(0.6, 1.8),
        0.8 / math.hypot(1.6, 0.8),
        *[1.4 / 2**0.5] * 2,
        math.nan,
    ]
    assert values == pytest.approx(expected, nan_ok=True)


def test_saved_model_rejects_a_changed_text_model_directory(tmp_path):
    directory = shutil.copytree(STORED / "format-1-others/skills/data/skills", tmp_path / "model")
    (text_model := tmp_path / "text").mkdir()
    (text_model / "model.safetensors").write_bytes(b"first")
    fingerprint = fingerprint_text_model(str(text_model))
    changes = {"text_model": str(text_model), "text_model_fingerprint": fingerprint}
    card = FeatureCard.load(directory).model_copy(update=changes)
    (directory / "features.json").write_text(card.model_dump_json())
    assert FeatureExtractor.load(directory).card == card
    (text_model / "model.safetensors").write_bytes(b"other")
    with pytest.raises(InputError, match="its files differ"):
        FeatureExtractor.load(directory)
