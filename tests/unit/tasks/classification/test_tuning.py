import pytest
import torch

from ctrflow.errors import InputError, TrainingError
from ctrflow.tasks.classification import tuning
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.search_space import resolve_search_space
from ctrflow.tasks.classification.training import train_variant
from ctrflow.tasks.recipe_loader import load_recipe, parse_assignment
from ctrflow.testing.planted_data import PLANTED_COLUMNS, encode_rows, generate_planted_rows

RATES = {"train.learning_rate": {"low": 1e-5, "high": 0.1, "log": True}}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("planted")
    return encode_rows(generate_planted_rows(), directory, **PLANTED_COLUMNS)


def make_variant(trial_count, space, model="deepfm", **train):
    return Variant(
        model=model,
        embedding_dim=4 if model == "deepfm" else None,
        train={"device": "cpu", "batch_size": 512, "max_epochs": 4} | train,
        explain={"rows": 0},
        tune={"trials": trial_count, "space": space},
    )


def load_tuned_recipe(*assignments):
    return load_recipe("demo", map(parse_assignment, ["tune.trials=2", *assignments]))


def describe_trials(record):
    return [trial.model_dump(exclude={"seconds"}) for trial in record.training.trials]


def test_search_improves_on_poor_settings_prunes_and_is_reproduced_by_its_winner(planted):
    variant = make_variant(10, RATES | {"network.hidden": [[8], [16, 8]]}, learning_rate=1e-5)
    model, record = train_variant(planted, variant)
    trials, best = record.training.trials, record.training.best_trial
    assert (len(trials), trials[0].settings) == (10, {})
    assert best.val_score > trials[0].val_score + 0.1
    assert best.val_score == pytest.approx(record.training.best_validation.val_score)
    assert any(trial.state == "pruned" and len(trial.val_scores) < 4 for trial in trials)
    expected, _ = train_variant(
        planted, variant.replace_settings(best.settings | {"tune.trials": 0})
    )
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("model_name", ["deepfm", "gbdt"])
def test_interrupted_search_resumes_to_the_same_result(planted, tmp_path, monkeypatch, model_name):
    space = RATES | {"network.gbdt.leaves": {"low": 2, "high": 8}}
    variant = make_variant(4, space, model_name)
    if model_name == "gbdt":
        variant = variant.replace_settings({"network.gbdt.max_trees": 10})
    expected, expected_record = train_variant(planted, variant)
    started, run_trial = [], tuning._run_trial

    def run_or_interrupt(context, index, *arguments):
        started.append(index)
        if started == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return run_trial(context, index, *arguments)

    monkeypatch.setattr(tuning, "_run_trial", run_or_interrupt)
    monkeypatch.setenv("CTRFLOW_CHECKPOINTS", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        train_variant(planted, variant)
    actual, record = train_variant(planted, variant)
    assert started == [0, 1, 2, 3, 3]
    assert describe_trials(record) == describe_trials(expected_record)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_diverging_trial_fails_alone_and_a_finite_space_is_not_repeated(planted):
    _, record = train_variant(planted, make_variant(9, {"train.learning_rate": [0.01, 1e30]}))
    states = {str(trial.settings.values()): trial.state for trial in record.training.trials}
    assert sorted(states.values()) == ["complete", "complete", "failed"]
    assert len(record.training.trials) == 3
    with pytest.raises(TrainingError, match="all 2 trials failed; the first: the training loss"):
        train_variant(planted, make_variant(2, {"network.dropout": [0.1]}, learning_rate=1e30))


def test_builtin_space_has_valid_values_and_omits_what_the_recipe_fixes():
    assignments = ["network.dropout=0.1", "grid={network.cross_layers: [1, 2]}", "dims=[4]"]
    models = ["dcnv2", "dcn-mix", "xdeepfm", "autoint", "finalmlp", "fcn", "gbdt", "lr"]
    spaces = {}
    for variant in load_tuned_recipe(*assignments, f"models={models}").expand_variants():
        spaces[variant.model] = resolve_search_space(variant, 80_000, 39)
        for key, values in spaces[variant.model].items():
            for value in values if isinstance(values, list) else (values.low, values.high):
                variant.replace_settings({key: value})
    assert spaces["dcnv2"].keys() == {"train.table_l2", "train.learning_rate", "network.hidden"}
    assert [model for model, space in spaces.items() if not space] == ["lr"]


def test_space_accepts_nested_keys_and_exponents_without_a_point():
    recipe = load_tuned_recipe("tune.space.train.table_l2={low: 1e-6, high: 1e-3, log: true}")
    assert recipe.tune.space["train.table_l2"].low == 1e-6


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["tune.space={train.table_l2: {low: 0, high: 1, log: true}}"], "needs 0 < low < high"),
        (["tune.space={train.table_l2: {low: 1}}"], "train.table_l2 needs both low and high"),
        (["tune.space={train.table_l2: 3}"], "must be a list of values or"),
        (["tune.space={network.dropout: [0.1, 2]}"], "tune.space: network.dropout cannot be 2"),
        (["tune.space={network.dropuot: [0.1]}"], "did you mean 'network.dropout'"),
        (["tune.space={network.cin: [[8]]}"], "none of the models uses network.cin"),
        (["tune.space={split.seed: [1, 2]}"], "cannot range over split.seed"),
        (["tune.space={train.patience: [1]}", "grid={train.patience: [2]}"], "in both grid and"),
        (["tune={space: {train.patience: [1]}}"], "no effect with tune.trials=0"),
    ],
)
def test_invalid_space_is_rejected_when_the_recipe_is_loaded(assignments, message):
    with pytest.raises(InputError, match=message):
        load_tuned_recipe(*assignments)
