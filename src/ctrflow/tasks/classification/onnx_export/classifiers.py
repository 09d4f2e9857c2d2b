"""The part of the graph that maps encoded values to a logit, for each type of classifier."""

import warnings

import numpy as np
import onnx
import torch
from onnx import TensorProto, numpy_helper
from torch import Tensor, nn

from ctrflow.arrays import PADDING
from ctrflow.errors import InputError
from ctrflow.modules.bags import Bag
from ctrflow.modules.embedding import Embedded, EmbeddedSequence
from ctrflow.tasks.classification.encoding import OTHER
from ctrflow.tasks.classification.models.additive import AdditiveModel
from ctrflow.tasks.classification.models.crosses import KEY_MULTIPLIER, CrossTable
from ctrflow.tasks.classification.models.ensemble import Ensemble
from ctrflow.tasks.classification.models.field_lookup import FieldLookup
from ctrflow.tasks.classification.models.gbdt import BoostedTrees
from ctrflow.tasks.classification.models.per_label import PerLabelClassifier
from ctrflow.tasks.classification.onnx_export.encoding import EncodedValues
from ctrflow.tasks.classification.onnx_export.graph import ML_DOMAIN, OPSET, GraphBuilder, Value

BRANCH_LEQ = 0


def add_classifier(graph: GraphBuilder, model: nn.Module, values: EncodedValues) -> Value:
    """Return the logits, as float64 (rows, labels)."""
    match model:
        case AdditiveModel():
            return _add_network(graph, model, values)
        case BoostedTrees():
            return _add_trees(graph, model, values)
        case Ensemble():
            return _add_ensemble(graph, model, values)
        case PerLabelClassifier():
            columns = [add_classifier(graph, each, values) for each in model.labels]
            return graph.add_node("Concat", *columns, axis=1)
    raise InputError(f"the ONNX export does not support the model class {type(model).__name__}")


def add_sigmoid(graph: GraphBuilder, logits: Value) -> Value:
    """Unlike ONNX Runtime's Sigmoid, this is accurate in the tails."""
    exponentials = graph.add_node("Exp", graph.add_node("Neg", logits))
    return graph.add_node("Reciprocal", graph.add_node("Add", exponentials, 1.0))


def _add_ensemble(graph: GraphBuilder, model: Ensemble, values: EncodedValues) -> Value:
    node = graph.add_node
    members = [add_classifier(graph, each, values) for each in model.members]
    logits = node("Concat", *(node("Unsqueeze", each, [2]) for each in members), axis=2)
    main_logits, auxiliary_logits = (
        node("Slice", logits, [start], [end], [1]) for start, end in ((0, 1), (1, 1 << 30))
    )
    main_logits = node("Add", node("Mul", main_logits, model.scales.numpy()), model.offsets.numpy())
    logits = node("Concat", main_logits, auxiliary_logits, axis=1)
    positive, negative = (
        node("Log", node("MatMul", add_sigmoid(graph, signed), model.weights.numpy()))
        for signed in (logits, node("Neg", logits))
    )
    return node("Sub", positive, negative)


def _add_network(graph: GraphBuilder, model: AdditiveModel, values: EncodedValues) -> Value:
    node, table = graph.add_node, model.table.weight.numpy()
    parts, entries = _gather_categories(graph, model.inputs, table, values)
    if values.numbers:
        parts.insert(0, _interpolate_numbers(graph, model.inputs, table, values.numbers))
    rows = node("Concat", *parts, axis=1)
    weights = node("Slice", rows, [0, -1], [model.inputs.table_field_count, 1 << 30], [1, 2])
    first_order = node("ReduceSum", weights, [1], keepdims=0)
    if model.terms or model.towers:
        has_attention = any(term.reads_sequences for term in model.term_specs.values())
        sequence_count = model.inputs.sequence_count * has_attention
        inputs = [node("Slice", rows, [0], [-1], [2]), first_order]
        for index in range(-sequence_count, 0):
            inputs += [values.bags[index], node("Slice", entries[index], [0], [-1], [2])]
        logits = graph.add_subgraph(_export_layers(model, sequence_count), inputs)
    else:
        scaled = node("Mul", first_order, np.float32(model.first_order_scale))
        logits = node("Add", scaled, model.bias.detach().numpy())
    return node("Cast", logits, to=TensorProto.DOUBLE)


class _Layers(nn.Module):
    """The part of a network that follows its table."""

    def __init__(self, model: AdditiveModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """`inputs` are the fields' vectors, the first-order sums, and then two for each sequence:
        its padded codes, and their vectors.
        """
        sequences = map(EmbeddedSequence, map(Bag.from_lists, inputs[2::2]), inputs[3::2])
        embedded = Embedded(inputs[0], inputs[1][:, 0], tuple(sequences))
        return self.model.compute_logit_matrix(embedded)


def _export_layers(model: AdditiveModel, sequence_count: int) -> onnx.ModelProto:
    size, dynamic = max(model.field_sizes), torch.export.Dim.DYNAMIC
    inputs = [torch.zeros(3, len(model.field_sizes), size), torch.zeros(3, 1)]
    for _ in range(sequence_count):
        inputs += [torch.zeros(3, 5, dtype=torch.int64), torch.zeros(3, 5, size)]
    shapes = [{0: dynamic}] * 2 + [{0: dynamic, 1: dynamic}] * (2 * sequence_count)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            program = torch.onnx.export(
                _Layers(model).eval(),
                (inputs,),
                dynamic_shapes=(shapes,),
                opset_version=OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise InputError(
                f"PyTorch cannot export the terms {', '.join(model.terms)}: {cause}"
            ) from error
    assert program is not None
    return program.model_proto


def _interpolate_numbers(
    graph: GraphBuilder, lookup: FieldLookup, table: np.ndarray, numbers: list[Value]
) -> Value:
    """Return the table's rows for the numeric fields, (rows, fields, width)."""
    node, row_count = graph.add_node, lookup.field_row_counts[0]
    knot_rows = table[: len(numbers) * row_count].reshape(len(numbers), row_count, -1)
    values = node("Reshape", node("Concat", *numbers, axis=0), [len(numbers), -1, 1])
    is_missing = node("IsNaN", values)
    if lookup.is_linear:
        rows = node("Mul", values, knot_rows[:, 1:])
    else:  # The first knot's row, plus each ramp times the difference between its two knots.
        starts, slopes = (
            ramps[:, 2:-1].mT.numpy() for ramps in (lookup.ramp_starts, lookup.ramp_slopes)
        )
        ramps = node("Mul", node("Sub", values, starts), slopes)
        ramps = node("Clip", ramps, np.float32(0), np.float32(1))
        rows = node(
            "Add", node("MatMul", ramps, np.diff(knot_rows[:, 1:], axis=1)), knot_rows[:, 1:2]
        )
    return node("Transpose", node("Where", is_missing, knot_rows[:, :1], rows), perm=[1, 0, 2])


def _merge_rare_codes(graph: GraphBuilder, lookup: FieldLookup, codes: list[Value]) -> Value:
    matrix = graph.stack_columns(codes)
    is_frequent = graph.add_node("Less", matrix, lookup.code_counts.long().numpy())
    return graph.add_node("Where", is_frequent, matrix, OTHER)


def _gather_categories(
    graph: GraphBuilder, lookup: FieldLookup, table: np.ndarray, values: EncodedValues
) -> tuple[list[Value], list[Value]]:
    """Return the table's rows for the other fields, in parts of the shape (rows, fields, width).

    The second list has the rows of each bag's entries.
    """
    node, parts, entries, constant = graph.add_node, [], [], graph.add_constant(table)
    offsets = lookup.row_offsets[lookup.numeric_count :].long().numpy()
    if values.codes:
        codes = _merge_rare_codes(graph, lookup, values.codes)
        parts.append(node("Gather", constant, node("Add", codes, offsets[: len(values.codes)])))
    for bag, offset in zip(values.bags, offsets[len(values.codes) :], strict=True):
        is_value = node("Cast", node("Greater", bag, PADDING), to=TensorProto.FLOAT)
        weights = node("Div", is_value, node("ReduceSum", is_value, [1]))
        rows = node("Gather", constant, node("Add", node("Max", bag, 0), offset))
        parts.append(node("MatMul", node("Unsqueeze", weights, [1]), rows))
        entries.append(rows)
    return parts, entries


def _add_trees(graph: GraphBuilder, model: BoostedTrees, values: EncodedValues) -> Value:
    node, columns = graph.add_node, []
    if values.numbers:
        columns.append(graph.stack_columns(values.numbers))
    if values.codes:
        columns.append(_merge_rare_codes(graph, model.lookup, values.codes))
    rates, _ = _gather_categories(graph, model.lookup, model.rates.numpy()[:, None], values)
    columns += [node("Flatten", part) for part in rates]
    if model.crosses:
        columns.append(_look_up_crosses(graph, model.crosses, values.codes))
    inputs = node(
        "Concat", *(node("Cast", each, to=TensorProto.DOUBLE) for each in columns), axis=1
    )
    sums = node("TreeEnsemble", inputs, domain=ML_DOMAIN, **_describe_trees(model))
    return node("Add", sums, model.bias.numpy())


def _look_up_crosses(graph: GraphBuilder, table: CrossTable, codes: list[Value]) -> Value:
    """Signed arithmetic wraps around to the same bits as `compute_cross_keys`."""
    node, matrix = graph.add_node, graph.stack_columns(codes)
    keys = graph.add_constant(np.arange(len(table.fields)))
    for field_indices in table.fields.T:
        products = node("Mul", keys, np.array(KEY_MULTIPLIER).view(np.int64))
        keys = node("Add", products, node("Gather", matrix, field_indices, axis=1))
    indices = {key: index for index, key in enumerate(table.keys.view(np.int64).tolist())}
    return node(
        "Flatten", node("Gather", table.values, graph.add_lookup(keys, indices, len(indices)))
    )


def _describe_trees(model: BoostedTrees) -> dict[str, object]:
    """Return the attributes of TreeEnsemble. A tree's kth node separates its leaves k and k + 1."""
    trees, left_leaves = (model.get_buffer(name).numpy() for name in ("trees", "left_leaves"))
    children: dict[int, list[tuple[int, bool]]] = {}

    def link_subtree(tree: int, nodes: list[int], first: int, last: int) -> tuple[int, bool]:
        """Return the index of the root over the leaves `first` to `last`, and if it is a leaf."""
        if first == last:
            return tree * model.leaves.shape[1] + first, True
        root = max(k for k in range(first, last) if left_leaves[nodes[k]] >> first & 1)
        ranges = ((first, root), (root + 1, last))
        children[nodes[root]] = [link_subtree(tree, nodes, *bounds) for bounds in ranges]
        return nodes[root], False

    roots, node_count = [], len(trees)
    for tree in range(len(model.leaves)):
        nodes = np.flatnonzero(trees == tree).tolist()
        root, is_leaf = link_subtree(tree, nodes, 0, len(nodes))
        if is_leaf:  # A root must be a node, so a tree of one leaf gets one with equal branches.
            children[node_count] = [(root, True)] * 2
            root, node_count = node_count, node_count + 1
        roots.append(root)

    def read_nodes(name: str) -> np.ndarray:
        return np.pad(model.get_buffer(name).numpy(), (0, node_count - len(trees)))

    attributes: dict[str, object] = {
        "n_targets": 1,
        "tree_roots": roots,
        "nodes_featureids": read_nodes("features").tolist(),
        "nodes_splits": numpy_helper.from_array(read_nodes("thresholds")),
        "nodes_modes": numpy_helper.from_array(np.full(node_count, BRANCH_LEQ, np.uint8)),
        "nodes_missing_value_tracks_true": read_nodes("missing_left").astype(int).tolist(),
        "leaf_targetids": [0] * model.leaves.numel(),
        "leaf_weights": numpy_helper.from_array(model.leaves.flatten().numpy()),
    }
    for side, name in enumerate(("true", "false")):
        attributes[f"nodes_{name}nodeids"] = [
            children[index][side][0] for index in range(node_count)
        ]
        attributes[f"nodes_{name}leafs"] = [
            int(children[index][side][1]) for index in range(node_count)
        ]
    return attributes
