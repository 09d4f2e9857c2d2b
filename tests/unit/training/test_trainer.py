import pytest
import torch

from ctrflow.artifacts.manifest import read_summary
from ctrflow.tasks.classification.dataset import load_examples
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.preprocessing import EncodedSummary
from ctrflow.training import embedding_trainer
from ctrflow.training.device import CPU, Hardware
from ctrflow.training.trainer import SINGLE_EPOCH_SNAPSHOTS, SNAPSHOTS_PER_EPOCH
from tests.support.steps import make_small_variant


def create_trainer(encoded, settings):
    torch.manual_seed(0)
    model = AdditiveModel(settings, read_summary(encoded, EncodedSummary).fields, 0.25)
    return embedding_trainer.create_embedding_trainer(
        model, load_examples(encoded, "train", CPU), settings.train, Hardware()
    )


def copy_weights(model):
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}


def collect_validated_weights(encoded, **train):
    snapshots = []

    def validate_model(model):
        snapshots.append(copy_weights(model))
        return 0.5, len(snapshots)

    create_trainer(encoded, make_small_variant("deepfm", **train)).fit(validate_model)
    return snapshots


@pytest.mark.parametrize(
    ("scores", "validation_count", "best_number"),
    [
        ([0.6, 0.7, 0.65, 0.69, 0.6, 0.6, 0.6, 0.9], 7, 2),
        ([0.6, 0.5, 0.5, 0.5, 0.5, 0.7, 0.6, 0.6, 0.6, 0.6, 0.6, 0.9], 11, 6),
        ([0.6, 0.60001, 0.60002, 0.5, 0.5, 0.5, 0.9], 6, 3),
    ],
)
def test_early_stopping_restores_best_weights_after_five_bad_evaluations(
    encoded, scores, validation_count, best_number
):
    settings = make_small_variant("fm", max_epochs=50, batch_size=1024, checks_per_epoch=2)
    trainer, snapshots = create_trainer(encoded, settings), []

    def validate_model(model):
        snapshots.append(copy_weights(model))
        return 0.5, scores[len(snapshots) - 1]

    history = trainer.fit(validate_model)
    assert [record.epoch for record in history] == [(n + 1) / 2 for n in range(validation_count)]
    torch.testing.assert_close(
        trainer.model.state_dict(), snapshots[best_number - 1], rtol=0, atol=0
    )
    assert not torch.equal(trainer.model.table.weight, snapshots[-1]["table.weight"])


def test_nth_snapshot_has_weight_n_in_average(encoded):
    settings = {"max_epochs": 2, "checks_per_epoch": SNAPSHOTS_PER_EPOCH}
    raw, averaged = (
        collect_validated_weights(encoded, average=on, **settings) for on in (False, True)
    )
    for name, actual in averaged[-1].items():
        total = sum(n * weights[name] for n, weights in enumerate(raw, start=1))
        torch.testing.assert_close(actual, total / sum(range(len(raw) + 1)))


def test_single_epoch_averages_only_its_second_half(encoded):
    settings = {"max_epochs": 1, "batch_size": 32, "checks_per_epoch": SINGLE_EPOCH_SNAPSHOTS}
    raw, averaged = (
        collect_validated_weights(encoded, average=on, **settings) for on in (False, True)
    )
    second_half = raw[SINGLE_EPOCH_SNAPSHOTS // 2 :]
    torch.testing.assert_close(averaged[3], raw[3])
    for name, actual in averaged[-1].items():
        total = sum(n * weights[name] for n, weights in enumerate(second_half, start=1))
        torch.testing.assert_close(actual, total / sum(range(len(second_half) + 1)))


def test_validation_frequency_does_not_change_weights(encoded):
    infrequent, frequent = (
        collect_validated_weights(encoded, max_epochs=2, checks_per_epoch=n) for n in (1, 4)
    )
    assert (len(infrequent), len(frequent)) == (2, 8)
    torch.testing.assert_close(infrequent[-1], frequent[-1], rtol=0, atol=0)
