"""Every built-in recommender passes the exported contracts.

Tests of one model's quality are here too, to share the models that the contracts train.
"""

import functools

import pandas as pd
import pytest

import ctrflow
from ctrflow.serving.batch import predict_file
from ctrflow.tasks.recommendation.models.registry import MODELS
from ctrflow.tasks.recommendation.schema import TEST
from ctrflow.testing import RankerContract, RaterContract
from ctrflow.tracking.export import mlflow
from tests.support.events import run_recommend

RANKER_NAMES = [name for name, spec in MODELS.builtins.items() if not spec.is_rating_task]
RATER_NAMES = [name for name, spec in MODELS.builtins.items() if spec.is_rating_task]


class TestBuiltinRanker(RankerContract):
    per_item_weights = frozenset({"vectors"})
    model_names = RANKER_NAMES

    @pytest.fixture(scope="class")
    @classmethod
    def pipeline(cls, events, tmp_path_factory):
        return cls.create_pipeline(events, tmp_path_factory.mktemp("recommender"))

    @pytest.fixture(scope="class")
    @classmethod
    def train_model(cls, pipeline):
        """An example of ELSA is a user, so the contract's `train` would give it only six steps."""
        overrides = {"elsa": {"train": {}}}
        return functools.cache(lambda name: pipeline.train(name, **overrides.get(name, {})))

    def test_file_output_reproduces_the_evaluated_lists(
        self, trained, histories, sampled_queries, tmp_path
    ):
        histories.to_csv(tmp_path / "history.csv", index=False)
        run_recommend(trained.save(), tmp_path / "history.csv", tmp_path / "out.parquet", k=100)
        self.assert_matches_evaluation(pd.read_parquet(tmp_path / "out.parquet"), sampled_queries)

    def test_pyfunc_reproduces_the_evaluated_lists_and_accepts_a_null_item(
        self, trained, histories, sampled_queries
    ):
        pyfunc = mlflow.pyfunc.load_model(trained.save())
        rows = histories.astype(object).where(histories.notna(), None)
        self.assert_matches_evaluation(pyfunc.predict(rows, {"k": 100}), sampled_queries)
        actual = pyfunc.predict(pd.DataFrame([{"user": "u", "item": None}]), {"k": 3})
        expected = ctrflow.load_model(trained.save()).recommend([], 3)
        assert actual["item"].tolist() == expected["item"].tolist()

    def test_only_two_tower_retrieves_cold_items(self, train_model):
        two_tower, ease, popularity = map(train_model, ("two-tower", "ease", "popularity"))
        chance_recall = 20 / two_tower.result.catalogue.candidates[TEST]
        assert two_tower.metrics["cold_recall_at_20_low"] > chance_recall
        assert ease.metrics["cold_recall_at_20"] == popularity.metrics["cold_recall_at_20"] == 0

    def test_content_only_two_tower_retrieves_cold_items_with_no_id_embedding(
        self, pipeline, events
    ):
        network = {"user_encoder": "gru", "history": 8, "skip_minutes": [0]}
        trained = pipeline.train("two-tower", network=network)
        chance_recall = 20 / trained.result.catalogue.candidates[TEST]
        assert trained.metrics["cold_recall_at_20_low"] > chance_recall
        content = {"title": "stylea topicc", "category": "shelfa", "brand": "branda"}
        twins = [{"item": events["item"].dropna().iloc[0]} | content, {"item": "new"} | content]
        predictor = ctrflow.load_model(trained.save()).with_items(twins)
        scores = predictor.recommend(["new"], 5000).set_index("item")["score"]
        assert scores["new"] == pytest.approx(scores[twins[0]["item"]], abs=1e-5)

    def test_recently_viewed_retrieves_repeats(self, train_model):
        assert train_model("recently-viewed").metrics["repeat_recall_at_20"] > 0.8

    def test_skip_minutes_flattens_the_two_tower_staleness_curve(self, train_model):
        trained = train_model("two-tower")
        selected, rejected = curves = trained.result.diagnostics.staleness
        recalls = {curve.skip_minutes: curve.test for curve in curves}
        assert recalls[0][0] > recalls[10][0]
        assert recalls[10][0] - recalls[10][-1] < 0.7 * (recalls[0][0] - recalls[0][-1])
        assert selected.val_area > rejected.val_area
        assert trained.metrics["skip_minutes"] == selected.skip_minutes

    def test_two_tower_recommends_an_added_item_without_training(self, train_model):
        predictor = ctrflow.load_model(train_model("two-tower").save())
        content = {"title": "stylea topicc", "category": "shelfa", "brand": "branda"}
        history = [{"item": "also new", "event": "view"} | content] * 5
        extended = predictor.with_items([{"item": "new"} | content])
        assert "new" in set(extended.recommend(history, 30)["item"])
        assert "new" not in set(predictor.recommend(history, 5000)["item"])

    def test_clusters_increase_two_tower_diversity(self, train_model):
        trained = train_model("two-tower")
        without_clusters, *_, with_clusters = trained.result.diagnostics.diversity
        assert with_clusters.distance > without_clusters.distance
        predictor = ctrflow.load_model(trained.save())
        content = {"title": "stylea topicc", "category": "shelfa", "brand": "branda"}
        history = [{"item": "new", "event": "view"} | content] * 5
        clustered_items = set(predictor.recommend(history, clusters=5)["item"])
        assert clustered_items != set(predictor.recommend(history)["item"])


class TestBuiltinRater(RaterContract):
    model_names = RATER_NAMES

    def test_file_output_and_pyfunc_reproduce_the_evaluated_ratings(self, trained, pairs, tmp_path):
        input_path, output_path = tmp_path / "pairs.csv", tmp_path / "out.csv"
        pairs.to_csv(input_path, index=False)
        predict_file(trained.save(), str(input_path), None, output_path, (), "utf-8")
        self.assert_matches_evaluation(pd.read_csv(output_path), trained)
        pyfunc = mlflow.pyfunc.load_model(trained.save())
        self.assert_matches_evaluation(pyfunc.predict(pairs.astype(object)), trained)

    def test_only_naecf_has_the_predictions_for_user_gains(self, trained, model_name):
        for column in ("binning_prediction", "baseline_prediction"):
            assert (column in trained.predictions) == (model_name == "naecf")
