"""Assemble and write the complete graph."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import pyarrow.compute as pc
from onnx import TensorProto

from ctrflow.data.schema import PREDICTION, PROBABILITY
from ctrflow.errors import InputError
from ctrflow.metrics.calibration import Calibrator
from ctrflow.tasks.classification.onnx_export.classifiers import add_classifier, add_sigmoid
from ctrflow.tasks.classification.onnx_export.encoding import encode_inputs
from ctrflow.tasks.classification.onnx_export.graph import GraphBuilder, Value
from ctrflow.tasks.classification.predictor import ClickPredictor

MODEL_FILE = "model.onnx"
MAX_PARAMETERS = 400_000_000
"""An ONNX file is limited to 2 GiB."""


def write_onnx_model(model: ClickPredictor, output_directory: Path) -> Path:
    """Write MODEL_FILE atomically. It replaces only a file that ctrflow wrote."""
    path = output_directory / MODEL_FILE
    if path.exists() and b"ctrflow" not in path.read_bytes()[:16]:  # The producer's name.
        raise InputError(f"{path} was not written by ctrflow; choose another --out")
    graph = build_onnx_model(model)
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory) as temporary_name:
        onnx.save_model(graph, temporary_path := Path(temporary_name, MODEL_FILE))
        return temporary_path.replace(path)


def build_onnx_model(model: ClickPredictor) -> onnx.ModelProto:
    if bucket_count := model.encoder.fields.hash_buckets:
        raise InputError(
            f"{model.name} has preprocess.hash_buckets={bucket_count}, and ONNX cannot hash strings"
        )
    if (parameter_count := model.classifier.count_parameters()) > MAX_PARAMETERS:
        raise InputError(
            f"{model.name} has {parameter_count:,} parameters, and the limit of the ONNX export "
            f"is {MAX_PARAMETERS:,}"
        )
    for name in {*model.output_columns} & {*model.columns.features, *model.columns.inputs}:
        raise InputError(f"the input column {name} has the name of an output of the ONNX model")
    graph = GraphBuilder()
    logits = add_classifier(graph, model.classifier, encode_inputs(graph, model))
    outputs = {}
    for index, (name, calibrator) in enumerate(model.calibrators.items()):
        calibrated = _add_calibrator(
            graph, calibrator, graph.add_node("Gather", logits, [index], axis=1)
        )
        outputs[name] = (add_sigmoid(graph, calibrated), TensorProto.DOUBLE)
    is_click = graph.add_node("GreaterOrEqual", outputs[PROBABILITY][0], model.threshold)
    outputs[PREDICTION] = (
        graph.add_node("Cast", is_click, to=TensorProto.INT32),
        TensorProto.INT32,
    )
    return graph.build_model({name: outputs[name] for name in model.output_columns})


def list_non_ascii_fields(model: ClickPredictor) -> list[str]:
    """Return the fields whose values may need the Unicode normalization that ONNX lacks."""
    vocabularies = model.encoder.vocabularies.items()
    return [name for name, index in vocabularies if pc.string_is_ascii(index.values).false_count]


def _add_calibrator(graph: GraphBuilder, calibrator: Calibrator, logits: Value) -> Value:
    """The first segment's line, plus a hinge at each inner knot for the change of slope."""
    node, knots, values = graph.add_node, np.array(calibrator.knots), np.array(calibrator.values)
    slopes = np.diff(values) / np.diff(knots)
    distances = node("Sub", logits, knots[:-1])
    hinges = node("Max", distances, np.append(-np.inf, np.zeros(len(slopes) - 1)))
    return node("Add", node("MatMul", hinges, np.diff(slopes, prepend=0)), values[0])
