"""Runs with a behaviour sequence and an auxiliary label, on generated rows."""

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import log_loss, roc_auc_score

import ctrflow
from ctrflow.errors import InputError, TrainingError
from ctrflow.tasks.classification.training import train_variant
from tests.support.commands import run_ctrflow
from tests.support.funnel import FUNNEL_COLUMNS, add_histories, generate_funnel
from tests.support.report import parse_table
from tests.support.steps import encode_frame, make_small_variant, read_results

ROWS, NEW_ROWS = (add_histories(generate_funnel(6000, seed), seed) for seed in (0, 1))
COLUMNS = FUNNEL_COLUMNS | {"sequences": {"viewed_ads": "ad"}}
MODEL_NAMES = ["lr", "gbdt", "din", "mmoe", "esmm", "ensemble"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("funnel")
    ROWS.to_csv(directory / "rows.csv", index=False)
    NEW_ROWS.to_csv(directory / "new.csv", index=False)
    recipe = {"data": {"path": "rows.csv"}, "columns": COLUMNS, "models": MODEL_NAMES, "dims": [4]}
    recipe |= {"network": {"hidden": [16], "gbdt": {"max_trees": 20}}, "explain": {"rows": 64}}
    recipe |= {"train": {"max_epochs": 2, "batch_size": 256}, "refit": True}
    (directory / "funnel.yaml").write_text(yaml.safe_dump(recipe))
    process = run_ctrflow(directory, "run", "funnel.yaml", "--out", "out", "--register", "funnel")
    assert process.returncode == 0, process.stderr
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_each_label_has_metrics_that_its_output_column_reproduces(project, model_name):
    ((variant, result),) = read_results(project / "out").query("model == @model_name").iterrows()
    predictions = pd.read_parquet(project / f"out/predictions/{variant}.parquet")
    rows = ROWS.iloc[predictions.query("split == 'test'")["row"]]
    directory, features = (
        project / "out/models" / variant,
        rows.drop(columns=["click", "conversion"]),
    )
    for model in (ctrflow.load_model(directory), mlflow.pyfunc.load_model(str(directory))):
        outputs = model.predict(features)
        for label, prefix, column in (
            ("click", "", "probability"),
            ("conversion", "conversion/", "probability_conversion"),
        ):
            pair = rows[label], outputs[column]
            assert result[f"{prefix}auroc"] == pytest.approx(roc_auc_score(*pair), abs=1e-3)
            assert result[f"{prefix}logloss"] == pytest.approx(log_loss(*pair), abs=1e-4)
    assert "conversion" in (project / "out/report.html").read_text()


@pytest.mark.slow
def test_refit_and_warm_start_keep_every_label(project):
    (refit,) = (project / "out/models").glob("*-refit")
    assert "probability_conversion" in ctrflow.load_model(refit).predict(NEW_ROWS[:5])
    options = ["--data", "new.csv", "--models", "esmm", "--register", "funnel", "--out", "next"]
    source = "train.warm_start=out/models/esmm-d4-s0"
    process = run_ctrflow(project, "run", "funnel.yaml", "--set", source, *options)
    assert (process.returncode, "Champion" in process.stdout) == (0, True), process.stderr
    before, after = (read_results(project / name).loc["esmm-d4-s0"] for name in ("out", "next"))
    assert after["conversion/auroc"] > max(before["conversion/auroc"] - 0.05, 0.6)


def evaluate_rows(project, rows, output_name):
    """Return the command's output and its results, for mmoe and esmm."""
    rows.to_csv(project / f"{output_name}.csv", index=False)
    models = ["out/models/mmoe-d4-s0", "out/models/esmm-d4-s0"]
    options = ["--data", f"{output_name}.csv", "--out", output_name]
    process = run_ctrflow(project, "evaluate", *models, *options)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout, read_results(project / output_name)


@pytest.mark.slow
def test_evaluate_reports_each_label_on_the_rows_that_are_new(project):
    stdout, results = evaluate_rows(project, pd.concat([ROWS[:600], NEW_ROWS]), "labels")
    assert "the others are excluded" in stdout
    run_columns = read_results(project / "out").filter(like="conversion/").columns
    assert set(run_columns) - set(results.columns) == {"conversion/val_auroc"}
    table = parse_table((project / "labels/report.html").read_text(), "label-1")
    for variant, auroc_text, *_ in table:
        indices = pd.read_parquet(project / f"labels/predictions/{variant}.parquet")["row"]
        rows = pd.concat([ROWS[:600], NEW_ROWS]).iloc[indices]
        outputs = ctrflow.load_model(project / results.loc[variant, "source"]).predict(rows)
        pair = rows["conversion"], outputs["probability_conversion"]
        assert results.loc[variant, "conversion/auroc"] == pytest.approx(roc_auc_score(*pair))
        assert results.loc[variant, "conversion/logloss"] == pytest.approx(log_loss(*pair))
        assert auroc_text == f"{roc_auc_score(*pair):.4f}"
    assert len(table) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (NEW_ROWS.drop(columns="conversion"), "the data lacks its column"),
        (NEW_ROWS.assign(conversion=0), "it has a single class"),
    ],
    ids=["absent", "constant"],
)
def test_evaluate_notes_an_auxiliary_label_without_metrics(project, rows, cause):
    stdout, results = evaluate_rows(project, rows, "no-label")
    assert stdout.count(f"the auxiliary label conversion has no metrics: {cause}") == 1
    assert results.filter(like="conversion/").empty


def encode_labels(directory, conversions):
    rows = ROWS[:2000].rename(columns={"click": "label"}).assign(conversion=conversions)
    return encode_frame(rows, directory, categorical=["ad"], auxiliary_labels=["conversion"])


def test_auxiliary_label_may_be_empty_without_a_click_and_spelled_as_a_word(tmp_path):
    words = ROWS["conversion"].map({0: "No", 1: "yes"}).where(ROWS["click"] == 1)
    expected, actual = (
        pd.read_parquet(encode_labels(tmp_path / name, values) / "train")
        for name, values in (("numbers", ROWS["conversion"]), ("words", words))
    )
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    ("conversions", "message"),
    [
        (ROWS["conversion"] * 2, "is not a label"),
        (ROWS["conversion"].where(ROWS["conversion"] == 0), "only a row with a negative label"),
        (0, "conversion has a single class in the train split"),
    ],
    ids=["count", "missing after a click", "constant"],
)
def test_invalid_auxiliary_label_is_rejected(tmp_path, conversions, message):
    with pytest.raises(InputError, match=message):
        encode_labels(tmp_path, conversions)


def test_esmm_rejects_a_conversion_without_a_click(tmp_path):
    encoded = encode_labels(tmp_path, np.arange(2000) % 2)
    with pytest.raises(
        TrainingError, match="conversion is positive without it in 537 training rows"
    ):
        train_variant(encoded, make_small_variant("esmm", max_epochs=1))
