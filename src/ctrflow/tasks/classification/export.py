"""Describe a trained classifier as a saved model. Does not import PyTorch."""

import math
from pathlib import Path
from typing import Any

from pydantic import Field

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io.partitions import list_parts, read_part
from ctrflow.data.labelled_source import SIDE_TABLE_DIRECTORY
from ctrflow.data.schema import KEY, KEY_SEPARATOR, PREDICTION, PROBABILITY, get_probability_column
from ctrflow.metrics.calibration import Calibrator
from ctrflow.results.model_package import ModelPackage
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import Encoder
from ctrflow.tasks.classification.preprocessing import EncoderCard


class ModelCard(EncoderCard):
    """The manifest summary of a saved classifier. Its field names are part of the format."""

    variant: Variant
    calibrator: Calibrator
    threshold: float
    auxiliary_calibrators: dict[str, Calibrator] = Field(default_factory=dict)
    """By label."""


def build_model_package(
    variant: Variant,
    calibrator: Calibrator,
    threshold: float,
    auxiliary_calibrators: dict[str, Calibrator],
    encoder_directory: Path,
) -> ModelPackage:
    encoder_card = read_summary(encoder_directory, EncoderCard)
    card = ModelCard(
        columns=encoder_card.columns,
        fields=encoder_card.fields.drop_numeric_fields(variant.without),
        validation_rates=encoder_card.validation_rates,
        training_reference=encoder_card.training_reference,
        variant=variant,
        calibrator=calibrator,
        threshold=threshold,
        auxiliary_calibrators=auxiliary_calibrators,
    )
    return ModelPackage(
        predictor_type="classifier",
        card=card,
        encoder_directory=encoder_directory,
        required_columns=encoder_card.columns.inputs,
        optional_columns=encoder_card.columns.joined,
        output_types={PROBABILITY: "double", PREDICTION: "integer"}
        | dict.fromkeys(map(get_probability_column, auxiliary_calibrators), "double"),
        input_example=[build_example_row(encoder_directory)],
        pinned_requirements=variant.distributions,
    )


def build_example_row(encoder_directory: Path) -> dict[str, Any]:
    """Build an input row from mean numbers and the most frequent categories.

    The saved model then contains no row of the training data.
    """
    encoder_card = read_summary(encoder_directory, EncoderCard)
    row: dict[str, Any] = {}
    for field in encoder_card.fields.numeric:
        # `field.mean` is the mean after the signed logarithm, which this inverts.
        value = math.copysign(math.expm1(abs(field.mean)), field.mean)
        row[field.name] = float(f"{value:.3g}")
    encoder = Encoder.load(encoder_card.fields, encoder_directory)
    for category_field in encoder.fields.categorical_and_multi_valued:
        values = encoder.get_vocabulary(category_field).values
        row[category_field.name] = values[0].as_py() if len(values) else "unknown"
    if encoder_card.columns.time_features:
        row[str(encoder_card.columns.time)] = "2000-01-01T12:00:00"
    side_table_paths = list_parts(encoder_directory / SIDE_TABLE_DIRECTORY)
    for join, path in zip(encoder_card.columns.joins, side_table_paths, strict=True):
        first_key = read_part(path, [KEY])[KEY][0].as_py()
        row = dict(zip(join.key_columns, first_key.split(KEY_SEPARATOR), strict=False)) | row
    return {name: row[name] for name in encoder_card.columns.inputs}
