"""Describe a trained recommender as a saved model. Imports no PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ctrflow.data.io.partitions import read_column
from ctrflow.data.schema import KEY_SEPARATOR
from ctrflow.results.model_package import ModelPackage
from ctrflow.tasks.recommendation.records import ModelCard, Result
from ctrflow.tasks.recommendation.schema import ITEM, ITEMS, RANK, SCORE, SOURCE, USER

DEFAULT_K = 10
RECOMMENDATION_COLUMNS = {
    USER: "string",
    RANK: "integer",
    ITEM: "string",
    SCORE: "float",
    SOURCE: "string",
}


class Signature(NamedTuple):
    """The fields of ModelPackage that depend on the objective."""

    required_columns: Sequence[str]
    optional_columns: Sequence[str]
    output_types: Mapping[str, str]
    predict_parameters: Mapping[str, int]


def build_model_package(
    result: Result, predictor_type: str, signature: Signature, encoder_directory: Path
) -> ModelPackage:
    columns = result.catalogue.columns
    top_item_id = read_column(encoder_directory / ITEMS, ITEM)[0].as_py()
    item_values = zip(columns.item_columns, top_item_id.split(KEY_SEPARATOR), strict=False)
    return ModelPackage(
        predictor_type=predictor_type,
        card=ModelCard(**dict(result.catalogue), variant=result.variant),
        encoder_directory=encoder_directory,
        input_example=[{columns.user: "someone"} | dict(item_values)],
        pinned_requirements=result.variant.distributions,
        **signature._asdict(),
    )
