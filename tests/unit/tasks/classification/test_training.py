import numpy as np
import pandas as pd
import pytest
import torch

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.synthetic import generate_click_log, write_criteo
from ctrflow.errors import InputError, TrainingError
from ctrflow.metrics.classification import ScoredRows, sigmoid
from ctrflow.results.records import read_outcome
from ctrflow.tasks.classification import training
from ctrflow.tasks.classification.dataset import load_examples, predict_logits
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.models.linear_fit import fit_regularization_path
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.tasks.classification.records import TrainedClassifier
from ctrflow.tasks.classification.training import (
    select_training_rows,
    train_variant,
    write_trained_model,
)
from ctrflow.training import embedding_trainer
from ctrflow.training.device import CPU, Hardware
from ctrflow.training.embedding_trainer import SparseTrainer
from tests.support.steps import encode_frame, make_small_variant, run_data_steps

COLUMNS = {"numeric": ["x"], "categorical": ["a"]}


def generate_rows(row_count):
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=row_count), rng.integers(5, size=row_count)
    labels = rng.random(row_count) < sigmoid(0.8 * x + a / 3 - 3)
    return pd.DataFrame({"label": labels, "x": x, "a": a})


def compute_mean_probability(model, encoded_directory):
    features = load_examples(encoded_directory, "test", CPU).features
    return sigmoid(predict_logits(model, features)).mean()


@pytest.fixture(scope="module")
def large_dataset(tmp_path_factory):
    return encode_frame(generate_rows(100_000), tmp_path_factory.mktemp("large"), **COLUMNS)


@pytest.mark.parametrize("model_name", ["deepfm", "dcnv2", "lr", "gbdt"])
def test_negative_downsampling_preserves_the_mean_probability(large_dataset, model_name):
    counts = read_summary(large_dataset, EncodedSummary).counts
    variant = make_small_variant(model_name, keep_negatives=0.1)
    model, trained = train_variant(large_dataset, variant)
    expected_row_count = counts["train"].clicks + counts["train"].non_clicks / 10
    assert trained.training.train_rows == pytest.approx(expected_row_count, abs=1)
    mean = compute_mean_probability(model, large_dataset)
    assert mean == pytest.approx(counts["test"].ratio, rel=0.03)


def test_baseline_rows_limits_the_training_rows(large_dataset):
    model, trained = train_variant(large_dataset, make_small_variant("lr", baseline_rows=5000))
    assert trained.training.train_rows == 5000
    click_rate = read_summary(large_dataset, EncodedSummary).counts["test"].ratio
    assert compute_mean_probability(model, large_dataset) == pytest.approx(click_rate, rel=0.05)


def test_baseline_sample_with_a_single_class_is_rejected():
    labels = np.array([1] + [0] * 999, np.int8)
    with pytest.raises(TrainingError, match=r"single class; .*baseline_rows \(currently 1\)"):
        select_training_rows(labels, make_small_variant("lr", baseline_rows=1))


@pytest.mark.parametrize("model_name", ["deepfm", "lr"])
def test_weight_of_two_equals_a_duplicated_row(tmp_path, model_name):
    rows = generate_rows(1000)
    rows["w"] = np.where(rows["label"] & (rows["a"] > 2), 2, 1)
    encoded = encode_frame(rows, tmp_path, weight="w", **COLUMNS)
    fields = read_summary(encoded, EncodedSummary).fields
    weighted, validation = (load_examples(encoded, split, CPU) for split in ("train", "val"))
    repeat_counts = (weighted.weights / weighted.weights.min()).round().int().numpy()
    unweighted = weighted._replace(weights=None)
    settings = {"batch_size": 4096, "max_epochs": 30, "table_l2": 1e-3, "checks_per_epoch": 1}
    variant = make_small_variant(model_name, {"dropout": 0}, patience=30, **settings)

    def validate_model(model):
        labels = validation.targets.numpy().astype(np.int8)
        probabilities = sigmoid(predict_logits(model, validation.features))
        loss = ScoredRows(labels, probabilities).compute_log_loss()
        return loss, -loss

    def fit_and_predict(examples):
        torch.manual_seed(0)
        model = AdditiveModel(variant, fields, 0.1)
        if model_name == "lr":
            fit_regularization_path(model, examples, validate_model)
        else:
            SparseTrainer(model, examples, variant.train, Hardware()).fit(validate_model)
        return predict_logits(model, validation.features)

    duplicated = unweighted.take_rows(np.arange(len(repeat_counts)).repeat(repeat_counts))
    expected = fit_and_predict(duplicated)
    assert fit_and_predict(weighted) == pytest.approx(expected, abs=0.002)
    assert fit_and_predict(unweighted) != pytest.approx(expected, abs=0.05)


def test_boosted_trees_use_row_weights(tmp_path):
    rows = generate_rows(5000).assign(w=lambda rows: np.where(rows["label"], 3, 1))
    encoded = encode_frame(rows, tmp_path, weight="w", **COLUMNS)
    model, _ = train_variant(encoded, make_small_variant("gbdt"))
    click_rate = np.average(rows["label"], weights=rows["w"])
    assert compute_mean_probability(model, encoded) == pytest.approx(click_rate, rel=0.15)


@pytest.mark.parametrize("weight", [-1, "", "heavy"])
def test_negative_or_non_numeric_weight_is_rejected(tmp_path, weight):
    rows = generate_rows(100).assign(w=[1, 1, weight, *[1] * 97])
    with pytest.raises(InputError, match=f"line 4, column w: '{weight}'"):
        encode_frame(rows, tmp_path, weight="w", **COLUMNS)


def train_and_predict(encoded, variant):
    model, _ = train_variant(encoded, variant)
    return predict_logits(model, load_examples(encoded, "test", CPU).features)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("normalized", [False, True])
def test_same_seed_gives_same_predictions(encoded, precision, normalized):
    network = {"cin_normalised": normalized, "layer_norm": normalized}
    first, repeated, other = (
        train_and_predict(
            encoded,
            make_small_variant(network=network, seed=seed, precision=precision, max_epochs=1),
        )
        for seed in (3, 3, 4)
    )
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, other, atol=1e-3)


def test_predictions_do_not_depend_on_how_batches_are_indexed(encoded, monkeypatch):
    expected = train_and_predict(encoded, make_small_variant(max_epochs=1))
    monkeypatch.setitem(embedding_trainer.SORT_BATCH_SIZE, "cpu", 1)
    assert np.array_equal(expected, train_and_predict(encoded, make_small_variant(max_epochs=1)))


@pytest.mark.parametrize("step", ["sparse", "static"])
def test_divergence_is_a_recorded_failure(encoded, tmp_path, step):
    variant = make_small_variant(learning_rate=1e30, step=step)
    write_trained_model(encoded, variant, tmp_path / "model", tmp_path / "scores")
    assert "loss became NaN" in read_outcome(tmp_path / "scores", TrainedClassifier).error
    assert not (tmp_path / "model" / "weights.safetensors").exists()


def test_constant_predictions_are_a_recorded_failure(tmp_path):
    write_criteo(
        generate_click_log(300)[0].take([0] * 300).set_column(0, "label", [[0, 1] * 150]),
        tmp_path / "log",
    )
    encoded = run_data_steps(tmp_path / "log", tmp_path) / "encoded"
    outcome = write_trained_model(
        encoded, make_small_variant("fm"), tmp_path / "model", tmp_path / "scores"
    )
    assert "predictions are constant" in outcome.error


def test_early_stopping_uses_a_subset_but_all_rows_are_scored(encoded, tmp_path, monkeypatch):
    def train_and_read_scores(name):
        variant = make_small_variant("fm", max_epochs=1, checks_per_epoch=1)
        weights, scores = tmp_path / f"{name}-weights", tmp_path / f"{name}-scores"
        trained = write_trained_model(encoded, variant, weights, scores)
        predictions = pd.read_parquet(scores / "predictions.parquet")
        return trained.training.best_validation.val_score, predictions

    full_score, full_predictions = train_and_read_scores("full")
    monkeypatch.setattr(training, "MAX_VALIDATION_ROWS", 200)
    subset_score, subset_predictions = train_and_read_scores("subset")
    assert subset_score != full_score
    assert subset_predictions.equals(full_predictions)


@pytest.mark.parametrize(
    ("click_count", "train_row_count", "expected"),
    [(100_000, 400_000, 100_000), (100_000, 1_200_000, 150_000), (4_000, 1_200_000, 400_000)],
)
def test_early_stopping_samples_a_large_split_unless_clicks_are_rare(
    click_count, train_row_count, expected
):
    labels = (np.arange(400_000) < click_count).astype(np.int8)
    mask = training.select_validation_rows(labels, train_row_count)
    assert (mask.sum(), labels[mask].mean()) == (expected, labels.mean())
