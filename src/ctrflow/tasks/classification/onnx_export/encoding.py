"""The part of the graph that encodes raw values, as FeatureReader and Encoder do."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from onnx import TensorProto

from ctrflow.arrays import PADDING
from ctrflow.config.data import Join
from ctrflow.data.categories import BOOLEAN_WORDS, NormalizationRule
from ctrflow.data.io.missing_values import MISSING_IDS
from ctrflow.data.io.raw_batch import MAX_VALUES_PER_CELL
from ctrflow.data.schema import KEY, KEY_SEPARATOR, get_feature_column
from ctrflow.tasks.classification.encoding import (
    MISSING,
    OTHER,
    CategoricalField,
    NumericField,
    pad_codes,
)
from ctrflow.tasks.classification.onnx_export.graph import GraphBuilder, Value
from ctrflow.tasks.classification.predictor import ClickPredictor

INTEGER = r"\d{1,15}([.]0)?|-[1-9]\d{0,14}[.]0"
"""Texts that a round trip through a number rids of leading zeros and of a trailing .0."""
ABSENT = -2
SPECIAL_WORDS = (*MISSING_IDS.to_pylist(), *BOOLEAN_WORDS)
"""A field's rule may read these as missing, or as 0 and 1, in any letter case."""


class Texts(NamedTuple):
    """Three forms of a vector of strings without surrounding spaces."""

    written: Value
    canonical: Value
    """With integers in their shortest form."""
    lowered: Value
    """The canonical form in lower case."""


class EncodedValues(NamedTuple):
    numbers: list[Value]
    """For each numeric field, float32 (rows,)."""
    codes: list[Value]
    """For each categorical field, int64 (rows,)."""
    bags: list[Value]
    """For each multi-valued field, int64 (rows, width), with PADDING."""


def encode_inputs(graph: GraphBuilder, model: ClickPredictor) -> EncodedValues:
    columns, fields, values = model.columns, model.encoder.fields, {}
    for numeric_field in fields.numeric:
        if numeric_field.name not in columns.joined:
            values[numeric_field.name] = _encode_number(graph, numeric_field)
    direct_fields = [field for field in fields.categorical if field.name not in columns.joined]
    inputs = [graph.add_input(field.name, TensorProto.STRING) for field in direct_fields]
    for field, texts in zip(direct_fields, _normalize_vectors(graph, inputs), strict=True):
        values[field.name] = _encode_category(graph, model, field, texts)
    for field in fields.multi_valued:
        if field.name not in columns.joined:
            values[field.name] = _encode_list(graph, model, field)
    for join, table in zip(columns.joins, model.feature_reader.side_tables, strict=True):
        values |= _encode_join(graph, model, join, table)
    groups = (fields.numeric, fields.categorical, fields.multi_valued)
    return EncodedValues(*([values[field.name] for field in group] for group in groups))


def _encode_number(graph: GraphBuilder, field: NumericField) -> Value:
    node = graph.add_node
    # The reader rounds to float32, and the encoder then computes in float64.
    number = node("Cast", graph.add_input(field.name, TensorProto.FLOAT), to=TensorProto.DOUBLE)
    signed_log = node(
        "Mul", node("Sign", number), node("Log", node("Add", node("Abs", number), 1.0))
    )
    standardized = node("Div", node("Sub", signed_log, field.mean), field.deviation)
    return node("Cast", standardized, to=TensorProto.FLOAT)


def _normalize_texts(graph: GraphBuilder, texts: Value) -> Texts:
    node = graph.add_node
    # A split at whitespace with no splits allowed trims. The extra text keeps one column.
    extended = node("Concat", texts, graph.add_text("x"), axis=0)
    pieces, _ = graph.add_outputs("StringSplit", 2, extended, maxsplit=0)
    written = node("Slice", node("Reshape", pieces, [-1]), [0], [-1])
    is_integer = node("RegexFullMatch", written, pattern=INTEGER)
    number = node("Where", is_integer, written, graph.add_text("0"))
    for element_type in (TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING):
        number = node("Cast", number, to=element_type)
    canonical = node("Where", is_integer, number, written)
    lowered = node("StringNormalizer", canonical, case_change_action="LOWER", locale="C.UTF-8")
    return Texts(written, canonical, lowered)


def _normalize_vectors(graph: GraphBuilder, vectors: Sequence[Value]) -> list[Texts]:
    """Normalize all `vectors` in one pass, because each node costs more than a row does."""
    if not vectors:
        return []
    forms = _normalize_texts(graph, graph.add_node("Concat", *vectors, axis=0))
    # Not Gather, which in ONNX Runtime 1.32 copies only the first string of a row.
    parts = (graph.add_outputs("Split", len(vectors), x, num_outputs=len(vectors)) for x in forms)
    return [Texts(*field_forms) for field_forms in zip(*parts, strict=True)]


def _encode_category(
    graph: GraphBuilder, model: ClickPredictor, field: CategoricalField, texts: Texts
) -> Value:
    """The tables hold the encoder's own codes of every text that it does not read as unknown."""

    def map_codes(keys: Sequence[str]) -> dict[str, int]:
        codes = model.encoder.get_codes(field, pa.array(keys, pa.string())).tolist()
        return {key: code for key, code in zip(keys, codes, strict=True) if code != OTHER}

    keys = model.encoder.get_vocabulary(field).values.to_pylist()
    if not (rule := field.spelling):
        mapping = map_codes(keys) | {"": MISSING}
        mapping |= {word.title(): mapping[word] for word in ("true", "false") if word in mapping}
        return graph.add_lookup(texts.written, mapping, OTHER)
    exact_keys = [
        key for key in keys if rule.case_sensitive or key.casefold() in rule.case_sensitive_keys
    ]
    excluded = {*exact_keys}
    lowered_keys = [*SPECIAL_WORDS, *(key for key in keys if key not in excluded)]
    mapping = map_codes(lowered_keys) | {"": MISSING}
    if rule.case_sensitive:  # A word that is in the vocabulary as written is not special.
        mapping = {key: code for key, code in mapping.items() if key not in excluded}
    codes = graph.add_lookup(texts.lowered, mapping, OTHER)
    if exact_mapping := map_codes(exact_keys):
        exact_codes = graph.add_lookup(texts.canonical, exact_mapping, ABSENT)
        codes = graph.add_node(
            "Where", graph.add_node("Equal", exact_codes, ABSENT), codes, exact_codes
        )
    return codes


def _encode_list(graph: GraphBuilder, model: ClickPredictor, field: CategoricalField) -> Value:
    node, separator = graph.add_node, model.columns.separator
    cells = graph.add_input(field.name, TensorProto.STRING)
    # The appended separator gives every row at least one item.
    cells = node("StringConcat", cells, graph.add_text(separator))
    items, _ = graph.add_outputs("StringSplit", 2, cells, delimiter=separator)
    texts = _normalize_texts(graph, node("Reshape", items, [-1]))
    is_empty = node("Equal", texts.written, graph.add_text(""))
    codes = node("Where", is_empty, PADDING, _encode_category(graph, model, field, texts))
    codes = node("Reshape", codes, node("Shape", items))
    is_item = node("Cast", node("Greater", codes, PADDING), to=TensorProto.INT64)
    later_counts = node("CumSum", is_item, 1, exclusive=1, reverse=1)
    codes = node("Where", node("Less", later_counts, MAX_VALUES_PER_CELL), codes, PADDING)
    # A row without items has one missing value.
    has_items = node("Greater", node("ReduceMax", codes, [1]), PADDING)
    return node("Concat", codes, node("Where", has_items, PADDING, MISSING), axis=1)


def _encode_join(
    graph: GraphBuilder, model: ClickPredictor, join: Join, table: pa.Table
) -> dict[str, Value]:
    """Find a key as written or, failing that, the only key with the same normalized form."""
    node = graph.add_node
    parts = _normalize_vectors(
        graph, [graph.add_input(name, TensorProto.STRING) for name in join.key_columns]
    )

    def join_parts(first: Value, second: Value) -> Value:
        return node(
            "StringConcat", node("StringConcat", first, graph.add_text(KEY_SEPARATOR)), second
        )

    texts = Texts(*(reduce(join_parts, form) for form in zip(*parts, strict=True)))
    keys = table[KEY].combine_chunks()
    normalized_keys = NormalizationRule().normalize_texts(keys).to_pylist()
    counts = Counter(normalized_keys)
    unique_keys = {key: row for row, key in enumerate(normalized_keys) if key and counts[key] == 1}
    rows = graph.add_lookup(texts.lowered, unique_keys | {"": len(keys)}, len(keys))
    written_keys = {key: row for row, key in enumerate(keys.to_pylist())}
    exact_rows = graph.add_lookup(texts.written, written_keys | {"": ABSENT}, ABSENT)
    rows = node("Where", node("Equal", exact_rows, ABSENT), rows, exact_rows)

    # The last row, of nulls, is that of an unknown key.
    padded = table.take(pa.array([*range(len(keys)), None], pa.int64()))
    encoded, values = model.encoder.select_fields(join.columns).encode(padded), {}
    for name in join.columns:
        column = encoded[get_feature_column(name)]
        array = pad_codes(column) if isinstance(column, pa.ListArray) else column
        values[name] = node(
            "Gather", array if array.dtype.kind == "f" else array.astype(np.int64), rows
        )
    return values
