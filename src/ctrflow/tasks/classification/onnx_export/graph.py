"""Build an ONNX graph one node at a time."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

OPSET, ML_DOMAIN, ML_OPSET = 20, "ai.onnx.ml", 5
IR_VERSION = 10
PREFIX = "ctrflow/"
"""Of generated names, which keeps them apart from the inputs, whose names are columns."""

Value = str
"""The name of a tensor in the graph."""


class GraphBuilder:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="ctrflow")
        self._numbers = itertools.count()

    def add_input(self, name: str, element_type: int) -> Value:
        """Declare a vector with one element per row, unless it is already declared."""
        if all(value.name != name for value in self._graph.input):
            self._graph.input.append(helper.make_tensor_value_info(name, element_type, ["rows"]))
        return name

    def add_constant(self, values: Any, dtype: Any = None) -> Value:
        name = f"{PREFIX}constant{next(self._numbers)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Return the node's only output. An input that is not a Value becomes a constant."""
        return self.add_outputs(operator, 1, *inputs, **attributes)[0]

    def add_outputs(
        self, operator: str, count: int, *inputs: Any, **attributes: Any
    ) -> list[Value]:
        """Add a node with `count` outputs."""
        names = [each if isinstance(each, str) else self.add_constant(each) for each in inputs]
        outputs = [f"{PREFIX}{operator}{next(self._numbers)}" for _ in range(count)]
        self._graph.node.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def add_text(self, text: str) -> Value:
        return self.add_constant([text], object)

    def add_lookup(self, keys: Value, mapping: Mapping[Any, int], default: int) -> Value:
        """Map each of `keys`, which are strings or int64, to an int64."""
        key_type = "strings" if isinstance(next(iter(mapping)), str) else "int64s"
        attributes: dict[str, Any] = {f"keys_{key_type}": list(mapping)}
        attributes |= {"values_int64s": list(mapping.values()), "default_int64": default}
        return self.add_node("LabelEncoder", keys, domain=ML_DOMAIN, **attributes)

    def stack_columns(self, vectors: Sequence[Value]) -> Value:
        """Convert vectors of the shape (rows,) to one matrix (rows, len(vectors))."""
        joined = self.add_node("Concat", *vectors, axis=0)
        return self.add_node("Transpose", self.add_node("Reshape", joined, [len(vectors), -1]))

    def add_subgraph(self, model: onnx.ModelProto, inputs: Sequence[Value]) -> Value:
        """Inline `model`, and return its only output."""
        graph = compose.add_prefix(model, f"{PREFIX}model{next(self._numbers)}/").graph
        for value, declared in zip(inputs, graph.input, strict=True):
            self._graph.node.append(helper.make_node("Identity", [value], [declared.name]))
        for node in graph.node:  # PyTorch records stack traces, which have local paths.
            del node.metadata_props[:]
        self._graph.node.extend(graph.node)
        self._graph.initializer.extend(graph.initializer)
        return str(graph.output[0].name)

    def build_model(self, outputs: Mapping[str, tuple[Value, int]]) -> onnx.ModelProto:
        """`outputs` has the value and the element type of each output vector, by name."""
        for name, (value, element_type) in outputs.items():
            self._graph.node.append(helper.make_node("Identity", [value], [name]))
            self._graph.output.append(helper.make_tensor_value_info(name, element_type, ["rows"]))
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
        return helper.make_model(
            self._graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="ctrflow"
        )
