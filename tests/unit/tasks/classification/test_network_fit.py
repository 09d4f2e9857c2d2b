import pytest
import torch

from ctrflow.tasks.classification import network_fit
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.training import train_variant
from ctrflow.testing.planted_data import PLANTED_COLUMNS, encode_rows, generate_planted_rows

WINNER = {"train.learning_rate": 0.012, "network.hidden": (256, 128)}


class InterruptedTrainingError(Exception):
    pass


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("planted")
    return encode_rows(generate_planted_rows(), directory, **PLANTED_COLUMNS)


def make_variant(model="deepfm", **train):
    train = {"device": "cpu", "batch_size": 512} | train
    return Variant(model=model, embedding_dim=4, train=train, explain={"rows": 0})


def force_selection(monkeypatch, selected):
    def select_settings(train_probe, plan, keys, validation_count):
        for settings, count in (({}, 4), (WINNER, 2), (WINNER, 4), ({"train.table_l2": 1.0}, 2)):
            assert len(train_probe(settings, count)) == count
        return selected

    monkeypatch.setattr(network_fit, "select_settings", select_settings)


@pytest.mark.parametrize("step", ["sparse", "static"])
@pytest.mark.parametrize("selected", [{}, WINNER], ids=["default", "alternative"])
def test_selected_run_equals_a_run_with_its_settings_alone(planted, monkeypatch, selected, step):
    variant = make_variant(step=step, max_epochs=17)
    monkeypatch.setattr(network_fit, "select_settings", lambda *arguments: {})
    expected, _ = train_variant(planted, variant.replace_settings(selected))
    force_selection(monkeypatch, selected)
    records = []
    actual, record = train_variant(planted, variant, records.append)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert records[4:] == record.training.history[4:]
    assert record.training.resolved_hyperparameters["probes"] == 2
    assert record.variant.network.hidden == selected.get("network.hidden", (128, 64))
    assert record.variant.name == variant.name


def test_interrupted_run_resumes_its_probes(planted, monkeypatch, tmp_path):
    def interrupt_at_epoch_6(record):
        if record.epoch == 6:
            raise InterruptedTrainingError

    variant, records = make_variant(checkpoint_seconds=0, max_epochs=17), []
    force_selection(monkeypatch, WINNER)
    expected, _ = train_variant(planted, variant)
    monkeypatch.setenv("CTRFLOW_CHECKPOINTS", str(tmp_path))
    with pytest.raises(InterruptedTrainingError):
        train_variant(planted, variant, lambda r: (records.append(r), interrupt_at_epoch_6(r)))
    actual, record = train_variant(planted, variant)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert record.training.history[5] == records[5]  # Equal timings: it was not repeated.


def test_slow_learner_gets_a_higher_rate_and_runs_until_it_stalls(planted):
    adapted = train_variant(planted, make_variant("fm", batch_size=1024))[1].training
    assert adapted.resolved_hyperparameters["learning_rate"] == 0.012
    assert adapted.history[-1].epoch > 16
    assert adapted.exhausted_limit is None

    limited = train_variant(planted, make_variant("fm", batch_size=1024, max_epochs=4))[1].training
    assert limited.resolved_hyperparameters["probes"] == 0
    assert limited.exhausted_limit == "train.max_epochs=4"
    assert limited.best_validation.val_score < adapted.best_validation.val_score


def test_cosine_schedule_keeps_a_finite_epoch_count():
    plans = [
        make_variant(schedule=name).train.resolve_plan(80_000) for name in ("cosine", "constant")
    ]
    assert [plan.max_epochs for plan in plans] == [8, 100]


@pytest.mark.parametrize(
    ("model", "settings", "row_count", "expected"),
    [
        ("deepfm", {}, 250_000, 0.004),
        ("deepfm", {}, 500_000, 0.002),
        ("dcnv2", {}, 27_000_000, 0.001),
        ("deepfm", {"learning_rate": 0.012}, 1_000_000, 0.003),
        ("deepfm", {"learning_rate": 0.0005}, 27_000_000, 0.0005),
        ("deepfm", {"table_learning_rate": 0.01}, 27_000_000, 0.01),
        ("fm", {}, 27_000_000, "auto"),
        ("deepfm", {"max_epochs": 4}, 27_000_000, "auto"),
        ("deepfm", {"max_epochs": "auto"}, 27_000_000, "auto"),
    ],
)
def test_short_run_on_many_cells_reduces_the_table_rate(model, settings, row_count, expected):
    variant = make_variant(model, **{"max_epochs": 3} | settings)
    config = variant.resolve_train_config(row_count, field_count=40)
    assert config.table_learning_rate == expected


def test_reduced_table_learning_rate_is_applied_and_reported(planted, monkeypatch):
    def train_network(**settings):
        model, trained = train_variant(planted, make_variant("deepfm", max_epochs=1, **settings))
        return model.table.weight, trained.training.resolved_hyperparameters["table_learning_rate"]

    full_weight, full_rate = train_network()
    expected_weight, _ = train_network(table_learning_rate=0.001)
    monkeypatch.setattr("ctrflow.tasks.classification.config.MAX_FULL_RATE_CELL_COUNT", 1)
    weight, rate = train_network()
    assert (full_rate, rate) == (0.004, 0.001)
    assert torch.equal(weight, expected_weight)
    assert weight.norm() < full_weight.norm()
