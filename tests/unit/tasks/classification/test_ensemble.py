"""The ensemble step, on generated logits whose quality is known."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from ctrflow.artifacts.manifest import read_summary, write_manifest
from ctrflow.data.io.partitions import read_part
from ctrflow.errors import InputError
from ctrflow.metrics.classification import sigmoid
from ctrflow.results.records import PREDICTIONS_FILE, WEIGHTS_FILE, TrainingSummary
from ctrflow.tasks.classification.config import EvaluateConfig, Variant
from ctrflow.tasks.classification.ensemble import write_ensemble
from ctrflow.tasks.classification.evaluation import evaluate_logits
from ctrflow.tasks.classification.records import EvaluatedClassifier, TrainedClassifier
from ctrflow.tasks.recipe_loader import load_recipe

TRAINING = TrainingSummary(
    history=[],
    parameter_count=10,
    train_rows=100,
    train_seconds=2,
    resolved_hyperparameters={"torch": "2"},
)


def write_candidates(directory, labels, logits):
    """Write a train step's outputs for each row of `logits`. The first half is validation."""
    pairs, row_count = [], len(labels)
    rows = pd.DataFrame({"row": range(row_count), "label": labels.astype(np.int8)})
    rows.insert(1, "split", np.where(rows["row"] < row_count // 2, "val", "test"))
    for seed, values in enumerate(logits):
        (output := directory / str(seed)).mkdir(parents=True)
        rows.assign(logit=values.astype(np.float32)).to_parquet(output / PREDICTIONS_FILE)
        save_file({"bias": np.zeros(1)}, output / WEIGHTS_FILE)
        variant = Variant(model="lr", train={"seed": seed})
        write_manifest(
            output, TrainedClassifier(variant=variant, training=TRAINING, explanation=None)
        )
        pairs.append((output, output))
    return pairs


def blend_candidates(directory, pairs):
    write_ensemble(Variant(model="ensemble"), pairs, directory / "weights", directory / "scores")
    return evaluate_directory(directory / "scores")


def evaluate_directory(directory):
    evaluation, _ = evaluate_logits(read_part(directory / PREDICTIONS_FILE), EvaluateConfig())
    record = read_summary(directory, TrainedClassifier)
    return EvaluatedClassifier(**dict(record), evaluation=evaluation)


def is_leader(ensemble, pairs):
    result = ensemble.to_variant_result()
    best_score = max(evaluate_directory(scores).evaluation.val.auroc for scores, _ in pairs)
    return result.val_score - result.val_margin > best_score


def generate_signal(seed, row_count=4000):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=row_count)
    return rng, logits, rng.random(row_count) < sigmoid(2 * logits)


def test_complementary_variants_are_blended_whatever_their_calibration(tmp_path):
    rng, truth, labels = generate_signal(0)
    first, second, noise = truth * [[1], [1], [0]] + rng.normal(size=(3, len(truth)))
    pairs = write_candidates(tmp_path, labels, [first, 8 * second - 3, noise])
    ensemble = blend_candidates(tmp_path, pairs)
    weights = {member.variant.name: member.weight for member in ensemble.variant.members}
    assert weights == pytest.approx({"lr-s0": 0.5, "lr-s1": 0.5}, abs=0.15)
    assert is_leader(ensemble, pairs)
    assert (
        ensemble.evaluation.test.auroc
        > evaluate_directory(pairs[0][0]).evaluation.test.auroc + 0.03
    )
    assert ensemble.training.parameter_count == 20


def test_result_depends_neither_on_test_labels_nor_on_the_order_of_variants(tmp_path):
    rng, truth, labels = generate_signal(1)
    logits = truth + rng.normal(size=(3, len(truth)))
    flipped = labels ^ (np.arange(len(labels)) >= len(labels) // 2)
    first = blend_candidates(tmp_path / "a", write_candidates(tmp_path / "a", labels, logits))
    second = blend_candidates(
        tmp_path / "b", write_candidates(tmp_path / "b", flipped, logits)[::-1]
    )
    assert (first.variant, first.cross_validation) == (second.variant, second.cross_validation)


def test_fitting_validation_noise_does_not_make_the_ensemble_lead(tmp_path):
    rng = np.random.default_rng(2)
    pairs = write_candidates(tmp_path, rng.random(600) < 0.5, rng.normal(size=(25, 600)))
    ensemble = blend_candidates(tmp_path, pairs)
    best_score = max(evaluate_directory(scores).evaluation.val.auroc for scores, _ in pairs)
    assert ensemble.evaluation.val.auroc > best_score > ensemble.to_variant_result().val_score


def test_ensemble_of_one_variant_ranks_below_it(tmp_path):
    _, truth, labels = generate_signal(3)
    pairs = write_candidates(tmp_path, labels, [truth])
    assert not is_leader(blend_candidates(tmp_path, pairs), pairs)


def test_recipe_has_one_ensemble_and_needs_two_other_variants():
    recipe = load_recipe("demo", [("models", ["ensemble", "lr"]), ("seeds", 2)])
    assert [key.name for key in recipe.list_result_keys()] == ["lr-s0", "lr-s1", "ensemble-s0"]
    with pytest.raises(InputError, match="2 or more other variants, and the run has 1"):
        load_recipe("demo", [("models", ["ensemble", "lr"])])
