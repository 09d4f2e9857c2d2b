"""Recommenders and skill rankers on public data sets, which may not be redistributed."""

import numpy as np
import pandas as pd
import pytest

import ctrflow
from benchmarks import skillspan
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.testing.event_pipeline import EventPipeline
from tests.support.commands import run_ctrflow
from tests.support.market import generate_market_tables
from tests.support.serving import serve_model
from tests.support.steps import read_results

pytestmark = pytest.mark.real_data


@pytest.fixture
def data_directory(criteo):
    return criteo.parent


def run_recipe(working_directory, recipe, *options):
    """Return results.csv, indexed by model."""
    process = run_ctrflow(working_directory, "run", recipe, "--out", "out", *options)
    assert process.returncode == 0, process.stderr
    return read_results(working_directory / "out").set_index("model")


def test_ease_and_popularity_match_the_reference_metrics(data_directory, tmp_path):
    """The references are means of three other splits, with a standard deviation of up to 0.04."""
    recipe = load_recipe("movielens", [("data.path", "x")])
    settings = recipe.model_dump(include={"columns", "sample"})
    splits = [{"ratios": [8, 1, 1], "seed": seed} for seed in range(42, 62)]
    pipelines = [
        EventPipeline(data_directory / "movielens", tmp_path, **settings, split=split)
        for split in splits
    ]
    for model, expected in (("ease", [0.34, 0.42, 0.37]), ("popularity", [0.19, 0.26, 0.22])):
        metrics = [pipeline.train(model, network={"l2": 250}).metrics for pipeline in pipelines]
        actual = pd.DataFrame(metrics)[["recall_at_20", "recall_at_50", "ndcg_at_100"]].mean()
        assert actual.tolist() == pytest.approx(expected, abs=0.04)


def test_two_tower_beats_baselines_on_retail_and_retrieves_cold_items(data_directory, tmp_path):
    options = ["--models", "two-tower,recently-viewed,popularity"]
    options += ["--set=network.skip_minutes=[0]", "--set=evaluate.staleness_minutes=[0]"]
    options += ["--set=train.max_epochs=3", "--set=train.checks_per_epoch=1"]
    results = run_recipe(tmp_path, "retail", "--data", data_directory / "retail", *options)
    assert results.loc[["two-tower", "popularity"], "verdict"].tolist() == ["leader", "worse"]
    assert results["recall_at_20"].idxmax() == "two-tower"
    assert results.loc["two-tower", "cold_recall_at_20_low"] > 20 / 3665
    rows = [{"CustomerID": 1, "StockCode": "85123A"}, {"CustomerID": 2, "StockCode": None}]
    expected = ctrflow.load_model(tmp_path / "out").recommend(rows, 3, clusters=2)["item"].tolist()
    with serve_model(tmp_path / "out/models/two-tower-d64-s0", tmp_path, "item") as post_request:
        actual = post_request({"dataframe_records": rows, "params": {"k": 3, "clusters": 2}})
    assert actual == expected


@pytest.mark.parametrize(
    ("data", "user", "item", "expected"),
    [
        ("retail/online_retail.csv.gz", "CustomerID", "StockCode", ("InvoiceDate", None, "time")),
        ("movielens", "userId", "movieId", ("timestamp", "rating", "user")),
        ("movielens-1m", "1", "2", ("column_4", "column_3", "user")),
    ],
)
def test_init_infers_time_rating_and_split(data_directory, tmp_path, data, user, item, expected):
    options = ["--user", user, "--item", item, "--out", "draft.yaml"]
    process = run_ctrflow(tmp_path, "init", data_directory / data, *options)
    assert process.returncode == 0, process.stderr
    recipe = load_recipe(str(tmp_path / "draft.yaml"))
    assert (recipe.columns.time, recipe.columns.rating, recipe.split.by) == expected


def test_truncated_last_line_is_rejected_with_its_line_number(data_directory, tmp_path):
    columns = {"user": "user_id", "item": "product_id", "time": "event_time"}
    with pytest.raises(InputError, match="line 17436: expected 9 fields, found 8"):
        EventPipeline(data_directory / "retail" / "rees46_events.csv.gz", tmp_path, columns=columns)


def test_rating_models_beat_the_mean_on_real_reviews(data_directory, tmp_path):
    options = ["--set", "network.reconstruction=[1]", "--set", "train.max_epochs=3"]
    results = run_recipe(tmp_path, "reviews", "--data", data_directory / "reviews", *options)
    predictions = {
        model: pd.read_parquet(tmp_path / f"out/predictions/{model}-d64-s0.parquet").query(
            "split == 'test'"
        )
        for model in ("mf", "deepconn", "naecf")
    }
    assert (results["rmse_per_rating"] < predictions["mf"]["rating"].std()).all()
    assert (results["constant_gap_high"] < 0).all()

    def compute_user_rmse(rows):
        return ((rows["prediction"] - rows["rating"]) ** 2).groupby(rows["user"]).mean() ** 0.5

    # The reported gain omits the few users with under three training ratings.
    gains = compute_user_rmse(predictions["deepconn"]) - compute_user_rmse(predictions["naecf"])
    gain, low, high = results.loc["naecf", ["gain", "gain_low", "gain_high"]]
    assert gain == pytest.approx(gains.mean(), abs=gains.sem())
    assert (gain - low, high - gain) == pytest.approx([1.96 * gains.sem()] * 2, rel=0.1)
    assert "Gain from the reconstruction loss" in (tmp_path / "out/report.html").read_text()


def test_gbdt_beats_logistic_regression_on_skillspan(data_directory, tmp_path):
    skillspan.main(data_directory / "jobs", tmp_path / "jobs")
    options = ["--data", "jobs", "--set", "columns.industry=industry", "--models", "gbdt,lr"]
    results = run_recipe(tmp_path, "skills", *options)
    assert results["verdict"].to_dict() == {"gbdt": "leader", "lr": "worse"}
    rows = [{"posting": 1, "title": "Developer", "text": "Know C++ and Linux.", "industry": None}]
    rows.append(rows[0] | {"posting": 2, "title": None, "text": "Zzz."})
    expected = ctrflow.load_model(tmp_path / "out").predict(rows)["skill"]
    with serve_model(tmp_path / "out/models/gbdt-s0", tmp_path, "skill") as post_request:
        actual = post_request({"dataframe_records": rows})
    assert actual[:-1] == expected[:-1].tolist()
    assert "c++" in actual and pd.isna(actual[-1])


def test_sentence_transformer_can_be_the_text_model(tmp_path):
    pytest.importorskip("sentence_transformers")
    options = ["--set", "preprocess.text_model=sentence-transformers/all-MiniLM-L6-v2"]
    options += ["--set", "data.generated_rows=150", "--models", "gbdt-no-market,gbdt-mentions"]
    results = run_recipe(tmp_path, "skills", *options)
    assert results["verdict"].to_dict() == {"gbdt-no-market": "leader", "gbdt-mentions": "worse"}
    expected = pd.read_parquet(tmp_path / "out/predictions/gbdt-no-market-s0.parquet")
    actual = ctrflow.load_model(tmp_path / "out").predict(generate_market_tables(150)["postings"])
    joined = expected.merge(actual, on=["posting", "skill"])
    assert np.abs(joined["probability_x"] - joined["probability_y"]).mean() < 1e-3
