"""The contract of a click model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.schema import LABEL, LOGIT, SPLIT, get_label_column, get_logit_column
from ctrflow.results.records import PREDICTIONS_FILE, WEIGHTS_FILE
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.dataset import load_examples, predict_logits
from ctrflow.tasks.classification.models.base import Classifier
from ctrflow.tasks.classification.models.registry import MODELS, load_classifier
from ctrflow.tasks.classification.models.spec import FIRST_ORDER, ClassifierSpec
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.tasks.classification.records import TrainedClassifier
from ctrflow.tasks.classification.training import train_variant, write_trained_model
from ctrflow.testing.planted_data import (
    create_edge_case_features,
    encode_rows,
    generate_planted_rows,
    get_planted_columns,
)
from ctrflow.testing.spec_contract import ModelSpecContract
from ctrflow.training.device import CPU

SMALL_NETWORK = {"hidden": [32, 16], "cin": [8, 8, 8], "attention_size": 4}
SHORT_TRAINING = {
    "device": "cpu",
    "batch_size": 128,
    "max_epochs": 8,
    "learning_rate": 0.01,
    "table_l2": 1e-4,
}
JOINT_TRAINING = {"max_epochs": 30, "patience": 30}
"""A second label's gradients delay the planted interaction, which has no main effect."""


class SavedClassifier(NamedTuple):
    model: Classifier
    """Loaded from the saved weights."""
    record: TrainedClassifier
    test_predictions: pd.DataFrame


class ClassifierContract(ModelSpecContract):
    """Trains a small instance of each model on the CPU. Subclass it, and set `model_names`."""

    task_name = "classify"
    network_settings: ClassVar[Mapping[str, Any]] = {}
    """Overrides of the recipe's `network` section."""

    @classmethod
    def create_variant(cls, model_name: str, explain_rows: int = 0, **train: Any) -> Variant:
        has_embeddings = MODELS[model_name].reads_setting("embedding_dim")
        return Variant.model_validate(
            {
                "model": model_name,
                "embedding_dim": 4 if has_embeddings else None,
                "network": {**SMALL_NETWORK, **cls.network_settings},
                "train": SHORT_TRAINING | train,
                "explain": {"rows": explain_rows},
            }
        )

    @pytest.fixture(scope="class")
    @classmethod
    def planted_directory(
        cls, spec: ClassifierSpec, tmp_path_factory: pytest.TempPathFactory
    ) -> Path:
        directory = tmp_path_factory.mktemp("planted")
        columns = get_planted_columns(spec.required_columns)
        return encode_rows(generate_planted_rows(), directory, **columns)

    @pytest.fixture(scope="class")
    @classmethod
    def saved(
        cls, model_name: str, planted_directory: Path, tmp_path_factory: pytest.TempPathFactory
    ) -> SavedClassifier:
        directory = tmp_path_factory.mktemp(model_name)
        weights, scores = directory / "weights", directory / "scores"
        is_joint = "auxiliary_labels" in MODELS[model_name].required_columns
        variant = cls.create_variant(model_name, 400, **JOINT_TRAINING if is_joint else {})
        record = write_trained_model(planted_directory, variant, weights, scores)
        assert isinstance(record, TrainedClassifier), record
        fields = read_summary(planted_directory, EncodedSummary).fields
        stored_variant = Variant.model_validate_json(variant.model_dump_json())
        model = load_classifier(stored_variant, fields, weights / WEIGHTS_FILE)
        predictions = pd.read_parquet(scores / PREDICTIONS_FILE)
        return SavedClassifier(model, record, predictions[predictions[SPLIT] == "test"])

    def test_learns_planted_signal(self, saved: SavedClassifier, spec: ClassifierSpec) -> None:
        auroc = roc_auc_score(saved.test_predictions[LABEL], saved.test_predictions[LOGIT])
        min_auroc, max_auroc = (0.62, 0.75) if _is_linear(spec) else (0.9, 1)
        assert min_auroc < auroc < max_auroc

    def test_importance_identifies_planted_fields(
        self, saved: SavedClassifier, spec: ClassifierSpec
    ) -> None:
        explanation = saved.record.explanation
        assert explanation is not None
        importances = zip(explanation.fields, explanation.importance, strict=True)
        important_fields = {field for field, importance in importances if importance > 0.03}
        assert important_fields == ({"x"} if _is_linear(spec) else {"x", "a", "b"})
        for matrix in explanation.interactions.values():
            assert np.shape(matrix) == (len(explanation.fields), len(explanation.fields))

    def test_saved_weights_reproduce_saved_logits(
        self, saved: SavedClassifier, planted_directory: Path
    ) -> None:
        logits = _predict_test_split(saved.model, planted_directory)
        assert np.array_equal(logits, saved.test_predictions[LOGIT])

    def test_same_seed_gives_same_result(
        self, saved: SavedClassifier, planted_directory: Path
    ) -> None:
        model, record = train_variant(planted_directory, saved.record.variant)
        logits = _predict_test_split(model, planted_directory)
        assert np.array_equal(logits, saved.test_predictions[LOGIT])
        assert record.explanation == saved.record.explanation

    def test_edge_case_logits_are_finite_and_independent_of_batch(
        self, saved: SavedClassifier
    ) -> None:
        features = create_edge_case_features()
        logits = saved.model(*features)
        row_logits = [
            saved.model(*(tensor[index, None] for tensor in features))
            for index in range(len(logits))
        ]
        assert logits.isfinite().all()
        assert {logit.shape for logit in row_logits} == {(1,)}
        assert_close(torch.cat(row_logits), logits, rtol=1e-4, atol=1e-4)

    def test_static_step_matches_sparse_step(
        self, spec: ClassifierSpec, planted_directory: Path
    ) -> None:
        """A GPU trains with the static step, and a CPU with the sparse step."""
        if not spec.reads_setting("train.step"):
            pytest.skip("the model takes no gradient steps")
        settings: dict[str, Any] = {"max_epochs": 1, "batch_size": 512, "precision": "float32"}
        logits = {}
        for step in ("static", "sparse"):
            variant = self.create_variant(spec.name, step=step, **settings)
            model, _ = train_variant(planted_directory, variant)
            logits[step] = _predict_test_split(model, planted_directory)
        difference = logits["static"] - logits["sparse"]
        assert np.abs(difference).max() < 0.01 * np.ptp(logits["sparse"])

    @pytest.mark.parametrize(
        "columns",
        [{"numeric": ["x"]}, {"categorical": ["sign", "noise"]}, {"multi_valued": ["signed_tags"]}],
        ids=["numeric", "categorical", "multi_valued"],
    )
    def test_trains_on_a_single_field_type(
        self, model_name: str, columns: Mapping[str, Sequence[str]], tmp_path: Path
    ) -> None:
        if MODELS[model_name].required_columns:
            pytest.skip("the model needs further columns")
        rows = generate_planted_rows()[:1000]
        sign = rows["x"] > 0
        rows = rows.assign(label=sign, sign=sign, signed_tags=rows["tags"] + "|" + sign.astype(str))
        encoded_directory = encode_rows(rows, tmp_path, **columns)
        variant = self.create_variant(model_name, explain_rows=50, batch_size=64, max_epochs=4)
        model, _ = train_variant(encoded_directory, variant)
        test = load_examples(encoded_directory, "test", CPU)
        assert roc_auc_score(test.targets, predict_logits(model, test.features)) > 0.95

    def test_learns_an_auxiliary_label_from_a_sequence(
        self, model_name: str, tmp_path: Path
    ) -> None:
        """The saved weights must reproduce both labels' logits."""
        rows = generate_planted_rows()[:1000]
        label, has_tag = rows["x"] > -1, rows["noise"] == 1
        tags = np.where(has_tag, "p|p|", "q|q|") + rows["tags"].str[:1]
        rows = rows.assign(label=label, conversion=label & has_tag, tags=tags)
        columns = {"numeric": ["x"], "categorical": ["a"], "sequences": {"tags": "a"}}
        directory = encode_rows(rows, tmp_path, auxiliary_labels=["conversion"], **columns)
        variant = self.create_variant(model_name, batch_size=64, max_epochs=4)
        weights, scores = tmp_path / "weights", tmp_path / "scores"
        write_trained_model(directory, variant, weights, scores)
        test = pd.read_parquet(scores / PREDICTIONS_FILE).query(f"{SPLIT} == 'test'")
        logit_columns = [LOGIT, get_logit_column("conversion")]
        for labels, logits in zip(
            [LABEL, get_label_column("conversion")], logit_columns, strict=True
        ):
            assert roc_auc_score(test[labels], test[logits]) > 0.9
        fields = read_summary(directory, EncodedSummary).fields
        model = load_classifier(variant, fields, weights / WEIGHTS_FILE)
        features = load_examples(directory, "test", CPU).features
        assert np.array_equal(
            predict_logits(model.compute_label_logits, features), test[logit_columns]
        )


def _is_linear(spec: ClassifierSpec) -> bool:
    """A linear model cannot learn the planted interaction."""
    return spec.terms == (FIRST_ORDER,)


def _predict_test_split(model: Classifier, encoded_directory: Path) -> NDArray[np.float32]:
    return predict_logits(model, load_examples(encoded_directory, "test", CPU).features)
