"""Every built-in click model passes the exported contract, and matches its equation."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ctrflow.artifacts.manifest import read_summary
from ctrflow.modules.bags import PackedLists
from ctrflow.tasks.classification.dataset import load_examples
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.models.registry import ENSEMBLE, MODELS
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.testing import ClassifierContract
from ctrflow.testing.planted_data import create_edge_case_features
from ctrflow.training.device import CPU
from tests.support.reference import compute_logits
from tests.support.steps import make_small_variant


def assert_matches_equation(model, variant, fields, features):
    expected = [compute_logits(model, variant, fields, *row) for row in zip(*features, strict=True)]
    packed = (*features[:2], *map(PackedLists.from_padded, features[2:]))
    for inputs in (features, packed):
        assert_close(
            model.compute_label_logits(*inputs), torch.stack(expected), rtol=1e-4, atol=1e-4
        )
        assert_close(model(*inputs), torch.stack(expected)[:, 0], rtol=1e-4, atol=1e-4)


class TestBuiltinClassifier(ClassifierContract):
    model_names = tuple(name for name in MODELS.builtins if name != ENSEMBLE)

    @pytest.fixture(scope="class")
    @classmethod
    def fields(cls, planted_directory):
        return read_summary(planted_directory, EncodedSummary).fields

    def test_matches_equation_on_typical_and_edge_case_rows(self, saved, planted_directory, fields):
        typical = (
            load_examples(planted_directory, "test", CPU)
            .take_rows(np.arange(6))
            .pad_lists()
            .features
        )
        pairs = zip(typical, create_edge_case_features(), strict=True)
        features = [torch.cat(tensors) for tensors in pairs]
        assert_matches_equation(saved.model, saved.record.variant, fields, features)

    def test_matches_equation_with_linear_numeric_embeddings(self, spec, fields):
        if not spec.reads_setting("network.numeric"):
            pytest.skip("the model has no embeddings")
        variant = make_small_variant(spec.name, {"numeric": "linear"})
        model, features = AdditiveModel(variant, fields).eval(), create_edge_case_features()
        model.table.weight.normal_(std=0.1, generator=torch.Generator().manual_seed(0))
        features[0].clamp_(-3, 3)
        assert_matches_equation(model, variant, fields, features)
