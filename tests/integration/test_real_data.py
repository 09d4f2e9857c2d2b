"""Runs on samples of Criteo's and Avazu's logs and on MovieLens, which may not be redistributed."""

import json

import pandas as pd
import pytest

import ctrflow
from benchmarks.defaults import compare_with_lr
from benchmarks.sparse_updates import compare_optimizers, encode_splits
from ctrflow.config.data import CRITEO
from ctrflow.data.synthetic import PLANTED_INTERACTIONS
from ctrflow.errors import InputError
from ctrflow.results.records import read_outcome
from ctrflow.serving.batch import predict_file
from ctrflow.tasks.classification.models.registry import list_default_models
from ctrflow.tasks.classification.records import TrainedClassifier
from tests.support.commands import run_ctrflow
from tests.support.serving import serve_model
from tests.support.steps import assert_results_match_predictions, read_results, run_sample_step

pytestmark = pytest.mark.real_data


def run_recipe(criteo, directory, recipe, *options):
    process = run_ctrflow(
        directory, "run", recipe, "--data", criteo / "sample.tsv.gz", "--out", "out", *options
    )
    assert process.returncode == 0, process.stderr
    assert_results_match_predictions(directory / "out")
    return read_results(directory / "out")


@pytest.fixture(scope="module")
def terabyte(criteo, tmp_path_factory):
    """Every model with its defaults, on 10,000 rows with 2.65% clicks."""
    directory = tmp_path_factory.mktemp("terabyte")
    differences = compare_with_lr(directory, "criteo", "--data", criteo / "terabyte_day_0.tsv.gz")
    return directory / "out", differences


def read_scores(path):
    return pd.read_csv(path, dtype={"id": str, "Id": str})


def assert_scores_match_best_variant(output_directory, path):
    best_variant = read_results(output_directory).index[0]
    saved = pd.read_parquet(output_directory / "predictions" / f"{best_variant}.parquet")
    actual = read_scores(path)["probability"][saved["row"]].to_numpy()
    assert actual == pytest.approx(saved["probability"].to_numpy(), abs=1e-4)


def test_default_networks_reach_the_target_auroc(criteo, tmp_path):
    results = []
    for seed in (42, 43, 44):
        options = ["--models", "deepfm,dcnv2,lr", "--set", f"split.seed={seed}"]
        results.append(run_recipe(criteo, tmp_path, "criteo", *options))
    means = pd.concat(results).groupby("model")["auroc"].mean()
    assert means[["deepfm", "dcnv2"]].min() > max(0.757, means["lr"])


def test_no_network_is_significantly_worse_than_lr_when_clicks_are_rare(terabyte):
    output_directory, differences = terabyte
    assert set(differences.index) == set(list_default_models())
    assert differences.drop(["lr", "gbdt"])["high"].min() > 0
    assert_results_match_predictions(output_directory)


@pytest.mark.parametrize("model", ["xdeepfm", "dcnv2", "autoint-plus", "gbdt", "ensemble"])
def test_model_serves_its_evaluated_probabilities(criteo, terabyte, tmp_path, model):
    output_directory = terabyte[0]
    variant = read_results(output_directory).query("model == @model").index[0]
    saved = pd.read_parquet(output_directory / "predictions" / f"{variant}.parquet")
    source = pd.read_csv(criteo / "terabyte_day_0.tsv.gz", sep="\t", names=CRITEO.order)
    rows = json.loads(source.iloc[saved["row"], 1:].to_json(orient="records"))
    expected = saved["probability"].to_numpy()
    with serve_model(output_directory / "models" / variant, tmp_path) as request_scores:
        assert request_scores({"dataframe_records": rows}) == pytest.approx(expected, abs=1e-4)
        single_row_scores = [request_scores({"dataframe_records": [row]})[0] for row in rows[:20]]
        assert single_row_scores == pytest.approx(expected[:20], abs=1e-4)


def test_unlabelled_files_are_scored(criteo, terabyte, tmp_path):
    for name in ("test_unlabelled.txt", "id_unlabelled_test.csv"):
        path, output_path = criteo / "forms" / name, tmp_path / f"{name}.csv"
        arguments = str(terabyte[0]), str(path), None, output_path, (), "utf-8"
        # The Terabyte and Kaggle logs use different hash functions for categories.
        with pytest.raises(InputError, match=r"field C\d+ is unknown in .* --allow-shift"):
            predict_file(*arguments)
        assert not output_path.exists()
        predict_file(*arguments, allow_shift=True)
        header_count = int(name.startswith("id"))
        assert len(read_scores(output_path)) == len(path.read_text().splitlines()) - header_count
    assert read_scores(output_path)["Id"].equals(read_scores(path)["Id"])
    expected = ctrflow.load_model(terabyte[0]).probabilities(pd.read_csv(path))
    assert read_scores(output_path)["probability"].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_init_run_and_predict_on_avazu(criteo, tmp_path):
    data = criteo.parent / "avazu" / "train.csv.gz"
    for command in (
        ["init", data, "--label", "click", "--out", "avazu.yaml"],
        ["run", "avazu.yaml", "--out", "out"],
        ["predict", "out", data, "--out", "scores.csv"],
    ):
        process = run_ctrflow(tmp_path, *command)
        assert process.returncode == 0, process.stderr
    assert read_results(tmp_path / "out")["auroc"].min() > 0.69
    assert read_scores(tmp_path / "scores.csv")["id"].equals(read_scores(data)["id"])
    assert_scores_match_best_variant(tmp_path / "out", tmp_path / "scores.csv")


def test_movielens_as_a_click_task(criteo, tmp_path):
    directory = criteo.parent / "movielens"
    process = run_ctrflow(
        tmp_path, "run", "movielens-clicks", "--data", directory, "--models", "fm", "--out", "out"
    )
    assert "20,047 at the label's threshold" in process.stdout
    assert read_results(tmp_path / "out")["auroc"].iloc[0] > 0.83
    run_ctrflow(tmp_path, "predict", "out", directory / "ratings.csv", "--out", "scores.csv")
    assert_scores_match_best_variant(tmp_path / "out", tmp_path / "scores.csv")


def test_explanations_find_the_planted_interactions(tmp_path):
    options = ["--models", "dcnv2,autoint", "--dims", "8", "--set", "train.max_epochs=auto"]
    run_ctrflow(tmp_path, "run", "demo", *options, "--out", "out")
    trained = [
        read_outcome(directory, TrainedClassifier)
        for directory in tmp_path.glob(".ctrflow/cache/*/scores")
    ]
    assert len(trained) == 2
    for explanation in (outcome.explanation for outcome in trained):
        (term,) = explanation.interactions
        assert set(PLANTED_INTERACTIONS[:3]) <= set(explanation.find_strongest_pairs(term, 6))
        ranked = sorted(zip(explanation.importance, explanation.fields, strict=True), reverse=True)
        assert {name for pair in PLANTED_INTERACTIONS[:3] for name in pair} <= {
            name for _, name in ranked[:9]
        }


def test_study_completes_35_variants(criteo, tmp_path):
    options = [
        "--set",
        "sample.rows=2000",
        "--set",
        "train.max_epochs=1",
        "--set",
        "explain.rows=0",
    ]
    assert len(run_recipe(criteo, tmp_path, "criteo-study", *options)) == 35


def test_sparse_updates_are_within_0_001_auroc_of_dense_adam(criteo, tmp_path):
    splits = encode_splits(str(criteo / "sample.tsv.gz"), tmp_path)
    for model in ("fm", "deepfm"):
        sparse_auroc, dense_auroc = compare_optimizers(splits, model)
        assert sparse_auroc > dense_auroc - 0.001


@pytest.mark.parametrize("name", ["id_label_header.csv", "header_floats.csv"])
def test_criteo_format_variations_are_read(criteo, tmp_path, name):
    lines = (criteo / "forms" / name).read_text().splitlines()
    assert run_sample_step(criteo / "forms" / name, tmp_path / "out").after.total == len(lines) - 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unlabelled.tsv.gz", "there is no label"),
        ("forms/test_unlabelled.txt", "there is no label"),
        ("forms/id_unlabelled_test.csv", "there is no label"),
        ("forms/ragged.txt", "line 3: expected 40 fields, found 38"),
    ],
)
def test_unlabelled_and_ragged_files_are_rejected(criteo, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        run_sample_step(criteo / name, tmp_path / "out")
