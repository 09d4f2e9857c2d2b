"""The contracts of a ranking model and of a rating model.

Subclass one, and set `model_names`:

    class TestItemKnn(RankerContract):
        model_names = ("item-knn",)
        network_settings = {"item-knn": {"neighbors": 20}}  # Optional.
"""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from safetensors.numpy import load_file

from ctrflow.data.io.partitions import read_array
from ctrflow.serving.loader import load_model
from ctrflow.tasks.recommendation.models.spec import RankerSpec
from ctrflow.tasks.recommendation.schema import TEST
from ctrflow.testing.event_pipeline import (
    BROWSING_COLUMNS,
    REVIEW_COLUMNS,
    EventPipeline,
    TrainedVariant,
    generate_browsing_log,
)
from ctrflow.testing.spec_contract import ModelSpecContract

type TrainFunction = Callable[[str], TrainedVariant]


class RecommenderContract(ModelSpecContract):
    """The fixtures that both objectives share. Each trains a model at most once per class."""

    task_name = "recommend"
    network_settings: ClassVar[Mapping[str, Any]] = {}
    """Overrides of the recipe's `network` section."""
    recipe_settings: ClassVar[Mapping[str, Any]]

    @classmethod
    def create_pipeline(cls, events: pd.DataFrame, directory: Path) -> EventPipeline:
        network = {**cls.recipe_settings["network"], **cls.network_settings}
        return EventPipeline(events, directory, **{**cls.recipe_settings, "network": network})

    @pytest.fixture(scope="class")
    @classmethod
    def train_model(
        cls, events: pd.DataFrame, tmp_path_factory: pytest.TempPathFactory
    ) -> TrainFunction:
        pipeline = cls.create_pipeline(events, tmp_path_factory.mktemp("recommender"))
        return functools.cache(pipeline.train)

    @pytest.fixture(scope="class")
    @classmethod
    def trained(cls, train_model: TrainFunction, model_name: str) -> TrainedVariant:
        return train_model(model_name)


class RankerContract(RecommenderContract):
    """Trains a small instance of a ranking model on synthetic events, with a split by time."""

    recipe_settings: ClassVar[Mapping[str, Any]] = {
        "columns": BROWSING_COLUMNS,
        "split": {"by": "time", "max_queries": 1000},
        "dims": [16],
        "network": {"history": 8},
        "train": {"max_epochs": 3, "batch_size": 256, "learning_rate": 0.01},
        "evaluate": {"staleness_minutes": [0, 10, 60]},
    }
    per_item_weights: ClassVar[frozenset[str]] = frozenset()
    """The saved tensors that have rows for items which only the test split contains."""

    @pytest.fixture(scope="class")
    @classmethod
    def events(cls) -> pd.DataFrame:
        return generate_browsing_log(16_000)

    @pytest.fixture(scope="class")
    @classmethod
    def sampled_queries(cls, trained: TrainedVariant) -> pd.DataFrame:
        """A sample of the evaluate step's test predictions."""
        return trained.get_predictions("test").sample(40, random_state=0)

    @pytest.fixture(scope="class")
    @classmethod
    def histories(cls, events: pd.DataFrame, sampled_queries: pd.DataFrame) -> pd.DataFrame:
        """The raw events before each of `sampled_queries`, shuffled, with one user id per query."""
        user_ids = [f"q{index}" for index in range(len(sampled_queries))]
        earlier_events = [
            events[(events["user"] == query.user) & (events["time"] < query.time)].assign(user=name)
            for name, query in zip(user_ids, sampled_queries.itertuples(), strict=True)
        ]
        shuffled_events = pd.concat(earlier_events).sample(frac=1, random_state=0)
        return pd.concat([pd.DataFrame({"user": user_ids}), shuffled_events])

    def assert_matches_evaluation(
        self, actual: pd.DataFrame, sampled_queries: pd.DataFrame
    ) -> None:
        expected_scores = np.concatenate([*sampled_queries["scores"]])
        assert actual["score"].to_numpy() == pytest.approx(expected_scores, abs=1e-4)
        # Items with almost equal scores may be swapped.
        assert np.mean(actual["item"] == np.concatenate([*sampled_queries["items"]])) > 0.99
        assert (actual["rank"] == actual.groupby("user").cumcount() + 1).all()

    def test_saved_model_reproduces_the_evaluated_lists(
        self, trained: TrainedVariant, histories: pd.DataFrame, sampled_queries: pd.DataFrame
    ) -> None:
        predictor: Any = load_model(trained.save())
        self.assert_matches_evaluation(predictor.recommend(histories, 100), sampled_queries)

    def test_lists_have_distinct_items_and_descending_scores(self, trained: TrainedVariant) -> None:
        for query in trained.get_predictions("test").itertuples():
            assert len(set(query.items)) == len(query.items)
            assert np.isfinite(query.scores).all() and (np.diff(query.scores) <= 0).all()

    def test_recall_matches_the_saved_lists(self, trained: TrainedVariant) -> None:
        queries = trained.get_predictions("test")
        recalls = [
            len({*items[:20]} & {*targets}) / min(20, len(targets))
            for items, targets in zip(queries["items"], queries["targets"], strict=True)
        ]
        expected = queries.assign(recall=recalls).groupby("user")["recall"].mean().mean()
        assert trained.metrics["recall_at_20"] == pytest.approx(expected)

    def test_outperforms_popularity_unless_it_is_a_baseline(
        self, trained: TrainedVariant, train_model: TrainFunction, spec: RankerSpec
    ) -> None:
        if spec.is_baseline:
            pytest.skip("the model is a baseline")
        popularity_metrics = train_model("popularity").metrics
        assert trained.metrics["recall_at_20_low"] > popularity_metrics["recall_at_20_high"]

    def test_empty_and_unknown_histories_get_popular_items(
        self, trained: TrainedVariant, train_model: TrainFunction
    ) -> None:
        predictor: Any = load_model(trained.save())
        popularity: Any = load_model(train_model("popularity").save())
        expected_items = popularity.recommend([], 3)["item"].tolist()
        for history in ([], ["unknown item"], [{"user": "u", "item": None}]):
            actual = predictor.recommend(history, 3)
            assert actual["item"].tolist() == expected_items
            assert set(actual["source"]) == {"popularity"}

    @pytest.fixture(scope="class")
    @classmethod
    def altered_pipelines(cls, tmp_path_factory: pytest.TempPathFactory) -> list[EventPipeline]:
        """Two small pipelines whose events differ only in the test split."""
        directory, events = tmp_path_factory.mktemp("leakage"), generate_browsing_log(3000)
        settings = {
            "columns": BROWSING_COLUMNS,
            "split": {"by": "time"},
            "dims": [4],
            "network": {"skip_minutes": [0], **cls.network_settings},
            "train": {"max_epochs": 1},
        }
        original = EventPipeline(events, directory, **settings)
        is_test = read_array(original.directory / "split", "split") == TEST
        events.loc[is_test, ["title", "brand", "event"]] = "altered"
        events.loc[is_test, "item"] = [str(index % 300) for index in range(is_test.sum())]
        return [original, EventPipeline(events, directory, **settings)]

    def test_weights_depend_only_on_the_seed_and_the_events_before_the_test_split(
        self, altered_pipelines: list[EventPipeline], model_name: str
    ) -> None:
        original, altered = (pipeline.train(model_name) for pipeline in altered_pipelines)
        expected, actual = load_file(original.weights_path), load_file(altered.weights_path)
        for name in expected.keys() - self.per_item_weights:
            assert np.array_equal(actual[name], expected[name]), name
        assert altered.variant_result.val_score == original.variant_result.val_score
        assert altered.metrics["ndcg_at_100"] != original.metrics["ndcg_at_100"]


class RaterContract(RecommenderContract):
    """Trains a small instance of a rating model on synthetic reviews, with a random split."""

    recipe_settings: ClassVar[Mapping[str, Any]] = {
        "columns": REVIEW_COLUMNS,
        "models": ["naecf"],  # Makes the preprocess step encode the reviews.
        "preprocess": {"document_words": 40, "word_size": 8},
        "dims": [8],
        "network": {"filters": 16, "reconstruction": [0.01], "l2": 3},
        "train": {"max_epochs": 6},
    }

    @pytest.fixture(scope="class")
    @classmethod
    def events(cls) -> pd.DataFrame:
        return generate_browsing_log(16_000)[:4000]

    @pytest.fixture(scope="class")
    @classmethod
    def pairs(cls, events: pd.DataFrame, trained: TrainedVariant) -> pd.DataFrame:
        """The raw user and item of each test rating."""
        return events.loc[trained.get_predictions("test")["row"], ["user", "item"]]

    def assert_matches_evaluation(self, actual: pd.DataFrame, trained: TrainedVariant) -> None:
        expected = trained.get_predictions("test")["prediction"].to_numpy()
        assert actual["prediction"].to_numpy() == pytest.approx(expected, abs=1e-5)

    def test_saved_model_reproduces_the_evaluated_ratings(
        self, trained: TrainedVariant, pairs: pd.DataFrame
    ) -> None:
        self.assert_matches_evaluation(load_model(trained.save()).predict(pairs), trained)

    def test_rmse_matches_the_saved_predictions(self, trained: TrainedVariant) -> None:
        test = trained.get_predictions("test")
        squared_errors = (test["rating"] - test["prediction"]) ** 2
        expected_rmse = squared_errors.groupby(test["user"]).mean().mean() ** 0.5
        assert trained.metrics["rmse"] == pytest.approx(expected_rmse)
        assert trained.metrics["rmse_per_rating"] == pytest.approx(squared_errors.mean() ** 0.5)

    def test_outperforms_the_mean_rating(self, trained: TrainedVariant) -> None:
        assert trained.metrics["rmse"] < 0.97 * trained.get_predictions("test")["rating"].std()

    def test_unknown_ids_get_about_the_mean_rating(self, trained: TrainedVariant) -> None:
        actual = load_model(trained.save()).predict({"user": "unknown", "item": None})
        expected = trained.get_predictions("test")["rating"].mean()
        assert actual["prediction"][0] == pytest.approx(expected, abs=0.3)

    def test_same_seed_gives_the_same_predictions(
        self, events: pd.DataFrame, model_name: str, tmp_path: Path
    ) -> None:
        pipeline = self.create_pipeline(events[:400], tmp_path)
        first, second = (pipeline.train(model_name, train={"max_epochs": 1}) for _ in range(2))
        assert_frame_equal(first.predictions, second.predictions, check_exact=True)
