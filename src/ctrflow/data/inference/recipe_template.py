"""Write a recipe template, with a comment on each inferred setting."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ctrflow.config.base import reject_url_credentials
from ctrflow.config.data import FEATURE_TYPES, MAX_FEATURES, Columns, DataConfig
from ctrflow.data.inference.column_roles import ColumnRole, infer_column_role, is_group_column
from ctrflow.data.inference.positive_class import choose_positive_value
from ctrflow.data.inference.preview import drop_duplicate_records, read_preview, read_text_column
from ctrflow.data.inference.recipe_file import (
    format_data_section,
    format_yaml,
    reject_existing_file,
    replace_unprintable,
    write_recipe_file,
)
from ctrflow.data.inference.sequences import DEFAULT_SEPARATOR, Sequences, find_sequences
from ctrflow.data.inference.time_columns import TimeSplit, choose_time_features, choose_time_split
from ctrflow.data.io.column_order import infer_column_order
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.label_parser import LabelParser
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.labelled_source import get_training_location
from ctrflow.errors import InputError

LIST_ROLE_COMMENTS = {
    "numeric": "Ordered quantities.",
    "categorical": "Letter case and leading zeros are ignored, except in case-sensitive ids.",
    "multi_valued": "Several categories per cell, separated by |.",
    "ids": "Not features. `ctrflow predict` copies them to its output.",
    "ignored": "Not read.",
}
SCALAR_ROLE_COMMENTS = {
    "time": "Orders the rows if split.by is time.",
    "group": "Identifies correlated rows, for clustered confidence intervals and split.by: group.",
    "weight": "A weight of 2 counts a row twice.",
}
LABEL_RULE_COMMENTS = {
    "positive": "The label value of the positive class.",
    "threshold": "Greater labels are positive, smaller ones negative, and equal ones excluded.",
}
SPLIT_COMMENTS = {
    "label": "Stratified random. `time` tests on the latest rows, and `group` on unseen groups.",
    "time": "Tests on the latest rows, as in deployment. `label` splits at random.",
}
MODEL_SETTINGS = """
models: [lr, gbdt, deepfm, dcnv2, {}ensemble]
dims: [16]
seeds: 1  # With 3 or more, confidence intervals include the variance between seeds.
"""


class InferredSchema(NamedTuple):
    preview: RawBatch
    label_columns: Columns
    """Only `label`, `positive` and `threshold` are set."""
    positive_rate: float
    order: Sequence[str]
    """The column names of a file without a header."""
    roles: dict[str, ColumnRole]
    split: TimeSplit
    sequences: Sequences


def write_recipe_template(
    path: str,
    label: str,
    output_path: Path,
    threshold: float | None,
    member: str | None,
    encoding: str,
    positive: str | None = None,
) -> str:
    """Write a recipe for the table at `path`, and return a summary for the terminal."""
    reject_existing_file(output_path)
    if positive is not None and threshold is not None:
        raise InputError("pass --positive or --threshold, not both")
    data = DataConfig.model_construct(
        path=reject_url_credentials(path), file=member, encoding=encoding
    )
    schema = _infer_schema(data, label, positive, threshold)
    recipe_lines = _format_recipe(schema, format_data_section(data, output_path))
    role_counts = Counter(column.role for column in schema.roles.values())
    summary = ", ".join(
        f"{role_counts[role]} {role}" for role in LIST_ROLE_COMMENTS if role in role_counts
    )
    return write_recipe_file(output_path, recipe_lines, summary, _describe_decisions(schema))


def _infer_schema(
    data: DataConfig, label: str, positive: str | None, threshold: float | None
) -> InferredSchema:
    with get_training_location(data, Columns()).open_files() as files:
        label, order = infer_column_order(files.tables[0], label, data.encoding)
        selection = ColumnSelection(
            [label], None, label, [order] if order else [], data.encoding, "--label NUMBER"
        )
        batch, is_complete = read_preview(files.tables, selection)
        if len(batch.columns) > 2 * MAX_FEATURES:
            raise InputError(
                f"{data.path}: the table has {len(batch.columns):,} columns, and a recipe is "
                f"limited to {MAX_FEATURES:,} features"
            )
        if threshold is None:
            positive = choose_positive_value(batch, label, positive)
        label_columns = Columns.model_construct(label=label, positive=positive, threshold=threshold)
        batch = drop_duplicate_records(batch)
        nullable_labels = LabelParser(label_columns).parse_labels(batch)
        batch = batch.filter_rows(nullable_labels.is_valid())
        labels = nullable_labels.drop_null().to_numpy()
        if len(set(labels)) < 2:
            raise InputError(
                f"{data.path}: label column {label} has a single class; 2 are required"
            )
        roles = {
            name: infer_column_role(batch, name, labels) for name in batch.columns if name != label
        }
        read_column = partial(read_text_column, files.tables, order, data.encoding, label)
        time_names = [name for name, column in roles.items() if column.role == "time"]
        split = choose_time_split(batch, time_names, labels, None if is_complete else read_column)
    for name in set(time_names) - {split.column}:
        roles[name] = ColumnRole("ignored", "a date or time, but probably not the event's")
    sequences = find_sequences(batch, roles)
    for name, source in sequences.sources.items():
        roles[name] = ColumnRole("sequences", roles[name].note)
        roles[source] = ColumnRole("categorical", roles[source].note.partition("; if they")[0])
    if not any(column.role in FEATURE_TYPES for column in roles.values()):
        causes = "; ".join(f"{name}: {column.note}" for name, column in list(roles.items())[:3])
        raise InputError(
            f"{data.path}: no column is usable as a feature ({replace_unprintable(causes)})"
        )
    return InferredSchema(
        batch, label_columns, float(labels.mean()), order, roles, split, sequences
    )


def _describe_decisions(schema: InferredSchema) -> Iterator[str]:
    """Yield the decisions that have the largest effect on the results."""
    if positive := schema.label_columns.positive:
        yield f"The positive class is {schema.label_columns.label} = {positive}."
    for name, column in schema.roles.items():
        if column.is_leak:
            yield f"Excluded {name}: it {column.note}."
        if (numbers := column.numbers) is None:
            continue
        if numbers.placeholder_count:
            yield f"Column {name}: placeholders read as missing: {numbers.placeholder_count:,}."
        if numbers.missing_values:
            texts = ", ".join(repr(text[:20]) for text in numbers.missing_values)
            yield f"Column {name}: added {texts} to columns.missing_values."
        if numbers.is_ambiguous:
            yield f"Column {name}: the decimal separator is ambiguous; set columns.decimal."
    for name, source in schema.sequences.sources.items():
        yield f"Column {name} is a history of {source}, read with its most recent value last."
    if schema.split.is_usable:
        yield f"The split is by time ({schema.split.column})."
    if schema.split.warning:
        yield schema.split.warning


def _format_recipe(schema: InferredSchema, data_lines: Sequence[str]) -> Iterator[str]:
    """Yield the lines of the YAML file."""
    yield (
        f"# Inferred from {len(schema.preview):,} rows. "
        "To change a column's role, move its name to another key."
    )
    yield from data_lines

    yield "\ncolumns:"
    label = schema.label_columns.label
    source_label = schema.preview.source_names.get(label, label)
    yield f"  label: {format_yaml(source_label)}  # {schema.positive_rate:.1%} positive."
    for key, comment in LABEL_RULE_COMMENTS.items():
        if (value := getattr(schema.label_columns, key)) is not None:
            yield f"  {key}: {format_yaml(value)}  # {comment}"
    yield from _format_roles(schema.preview, schema.roles)
    if schema.sequences.sources:
        sources = format_yaml(schema.sequences.sources)
        yield f"  sequences: {sources}  # Histories, oldest first, and the column that each lists."
    if schema.sequences.separator != DEFAULT_SEPARATOR:
        yield f"  separator: {format_yaml(schema.sequences.separator)}  # Between a cell's values."
    if time_features := schema.split.column and choose_time_features(
        schema.preview, schema.split.column
    ):
        yield f"  time_features: {format_yaml(time_features)}  # Categories from the time."
    numeric_columns = [column.numbers for column in schema.roles.values() if column.numbers]
    missing_values = sorted({text for column in numeric_columns for text in column.missing_values})
    if missing_values:
        yield f"  missing_values: {format_yaml(missing_values)}  # In numeric columns."
    if schema.order:
        yield f"  order: {format_yaml(list(schema.order))}  # The file has no header."

    split_by = "time" if schema.split.is_usable else "label"
    yield f"\nsplit:\n  by: {split_by}  # {SPLIT_COMMENTS[split_by]}"
    yield MODEL_SETTINGS.format("din, " if schema.sequences.sources else "")


def _format_roles(batch: RawBatch, roles: Mapping[str, ColumnRole]) -> Iterator[str]:
    names_by_role = {
        role: [name for name, column in roles.items() if column.role == role]
        for role in LIST_ROLE_COMMENTS | SCALAR_ROLE_COMMENTS
    }
    group_names = [name for name in names_by_role["categorical"] if is_group_column(batch, name)]
    names_by_role["group"] = group_names[:1]
    notes = {name: column.note for name, column in roles.items()}
    for role in SCALAR_ROLE_COMMENTS:
        extra_names = names_by_role[role][1:]
        names_by_role["ignored"] += extra_names
        notes |= dict.fromkeys(extra_names, f"another {role} column")
    for role, comment in LIST_ROLE_COMMENTS.items():
        yield f"  {role}:  # {comment}"
        for name in names_by_role[role]:
            yield f"    - {format_yaml(name)}  # {replace_unprintable(notes[name])}"
    for role, comment in SCALAR_ROLE_COMMENTS.items():
        yield f"  {role}: {format_yaml(next(iter(names_by_role[role]), None))}  # {comment}"
