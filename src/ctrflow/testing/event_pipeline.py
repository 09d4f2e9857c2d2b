"""Run the steps of the recommendation task in the current process."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from ctrflow.results.records import WEIGHTS_FILE
from ctrflow.tasks.recipe_loader import validate_recipe
from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import EncodedDataset
from ctrflow.tasks.recommendation.evaluation import evaluate_scores
from ctrflow.tasks.recommendation.preprocessing import write_encoded
from ctrflow.tasks.recommendation.records import TrainedRecommender
from ctrflow.tasks.recommendation.sampling import write_sample
from ctrflow.tasks.recommendation.splitting import write_split
from ctrflow.tasks.recommendation.synthetic import generate_events
from ctrflow.tasks.recommendation.training import write_trained
from ctrflow.tasks.registry import get_task
lazy from ctrflow.tracking.export import save_model

BROWSING_COLUMNS = {
    "time": "time",
    "event": "event",
    "query": "query",
    "title": "title",
    "category": "category",
    "aspects": ["brand"],
}
REVIEW_COLUMNS = {"rating": "rating", "review": "review"}


def generate_browsing_log(row_count: int) -> pd.DataFrame:
    """Return synthetic events with string ids, and all of BROWSING_COLUMNS and REVIEW_COLUMNS."""
    events: pd.DataFrame = generate_events(row_count).to_pandas(types_mapper=pd.ArrowDtype)
    return events.astype({"user": str, "item": "string"})


class TrainedVariant:
    """Runs the train and evaluate steps on the outputs of an EventPipeline."""

    def __init__(self, pipeline_directory: Path, variant: Variant) -> None:
        self.directory = Path(tempfile.mkdtemp(dir=pipeline_directory))
        weights, scores = self.directory / "weights", self.directory / "scores"
        record = write_trained(pipeline_directory / "encoded", variant, weights, scores)
        assert isinstance(record, TrainedRecommender), record
        output = evaluate_scores(scores, pipeline_directory / "encoder", variant)
        self.result, self.variant_result, predictions, _, self.package = output
        self.metrics = self.variant_result.metrics
        self.predictions: pd.DataFrame = predictions.to_pandas()
        self.weights_path = weights / WEIGHTS_FILE

    def get_predictions(self, split: str) -> pd.DataFrame:
        return self.predictions[self.predictions["split"] == split]

    def save(self) -> Path:
        """Save the MLflow model on the first call, and return its directory."""
        model_directory = self.directory / "model"
        if not model_directory.exists():
            save_model(self.package, self.variant_result, self.weights_path.parent, model_directory)
        return model_directory


class EventPipeline:
    """Runs the sample, split and preprocess steps. `settings` are the keys of a recipe."""

    def __init__(
        self, events: pd.DataFrame | Path, parent_directory: Path, /, **settings: Any
    ) -> None:
        self.directory = directory = Path(tempfile.mkdtemp(dir=parent_directory))
        if isinstance(events, pd.DataFrame):
            events.to_csv(directory / "log.csv", index=False)
            events = directory / "log.csv"
        data = {"path": str(events)} | settings.get("data", {})
        self.settings = settings | {"task": "recommend", "data": data}
        self.recipe = validate_recipe(self.settings)

        source: Any = get_task("recommend").fingerprint_source(self.recipe)
        configs: tuple[Any, ...] = self.recipe.get_step_configs()
        sample_config, split_config, preprocess_config = configs
        sample, split, encoded, encoder, profile = (
            directory / name for name in ("sample", "split", "encoded", "encoder", "profile")
        )
        self.sample_summary = write_sample(source, sample_config, sample)
        write_split(sample, split_config, split)
        self.profile = write_encoded(sample, split, preprocess_config, encoded, encoder, profile)
        self.dataset = EncodedDataset(encoded)

    def train(self, model_name: str, **settings: Any) -> TrainedVariant:
        """`settings` replace whole sections of the recipe."""
        recipe = validate_recipe(self.settings | {"models": [model_name]} | settings)
        (variant,) = recipe.expand_variants()
        return TrainedVariant(self.directory, variant)
