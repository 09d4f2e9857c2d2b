"""Score labelled rows with a saved click model, and summarize how they differ from its training."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.data.io.label_parser import LabelParser
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.schema import LABEL, ROW, get_feature_column
from ctrflow.errors import InputError
from ctrflow.tasks.classification.encoding import OTHER
from ctrflow.tasks.classification.predictor import ClickPredictor
from ctrflow.tasks.classification.shift import count_unknown_values
from ctrflow.tasks.classification.training_reference import (
    RowSummary,
    compute_stability_indices,
    select_new_rows,
)
from ctrflow.tasks.comparison import ReadBatches
from ctrflow.tasks.parallel_scoring import map_batches
from ctrflow.tasks.shift import UnknownCounts

SEEN = "seen"
"""Whether the row's group is in the model's vocabulary, if the group is a categorical feature."""


class LabelledBatch(NamedTuple):
    batch: RawBatch
    arrays: dict[str, pa.Array]
    """ROW, LABEL and the auxiliary labels."""


class LabelledScores(NamedTuple):
    rows: pa.Table
    """ROW, LABEL, the probabilities, and the auxiliary labels and metadata that the data has."""
    is_new: NDArray[np.bool_] | None
    """The rows that the model was not trained on, or None if it cannot tell."""
    drift: list[dict[str, Any]]
    """A record for each field."""


def score_labelled_rows(
    model: ClickPredictor, read_batches: ReadBatches, encoding: str
) -> LabelledScores:
    """Requires only the label and the inputs. Rows at the label's threshold are skipped."""
    unknown_counts, summaries = UnknownCounts(), []
    tables: list[pa.Table] = []
    batches = _read_labelled_batches(model, read_batches, encoding)
    with closing(map_batches(partial(_score_batch, model), batches)) as results:
        for source, table, batch_counts, batch_summary in results:
            if tables and table.column_names != tables[0].column_names:
                raise InputError(f"{source}: its columns differ from those of the first file")
            tables.append(table)
            unknown_counts.merge_counts(batch_counts)
            summaries.append(batch_summary)
    if not tables:
        raise InputError("the data has no labelled rows")
    summary, is_new = RowSummary.merge_summaries(summaries), None
    if model.training_reference and model.training_hashes is not None:
        is_new = select_new_rows(summary.hashes, model.training_hashes, model.training_reference)
    drift = _measure_drift(model, summary, unknown_counts)
    return LabelledScores(pa.concat_tables(tables), is_new, drift)


def _read_labelled_batches(
    model: ClickPredictor, read_batches: ReadBatches, encoding: str
) -> Iterator[LabelledBatch]:
    columns = model.columns
    selection = model.feature_reader.select_columns(labelled=True, encoding=encoding)
    required = (columns.label, *columns.inputs)
    optional = [name for name in (*selection.required, *columns.joined) if name not in required]
    label_parser, row_count = LabelParser(columns), 0
    for batch in read_batches(selection._replace(required=required, optional=optional)):
        labels = label_parser.parse_labels(batch)
        row_indices, row_count = pa.array(np.arange(len(batch)) + row_count), row_count + len(batch)
        if labels.null_count:
            is_labelled = labels.is_valid()
            batch, row_indices = batch.filter_rows(is_labelled), row_indices.filter(is_labelled)
            labels = labels.drop_null()
        if len(batch):
            auxiliary_labels = label_parser.parse_auxiliary_labels(batch, labels)
            yield LabelledBatch(batch, {ROW: row_indices, LABEL: labels} | auxiliary_labels)


def _score_batch(
    model: ClickPredictor, labelled: LabelledBatch
) -> tuple[str, pa.Table, UnknownCounts, RowSummary]:
    """Return the batch's source, its rows of `LabelledScores.rows`, and their statistics."""
    batch, columns, fields = labelled.batch, model.columns, model.encoder.fields
    features = model.feature_reader.read_features(batch)
    encoded = model.encoder.encode(features)
    arrays = labelled.arrays | model.score_encoded(encoded, len(batch))
    arrays |= model.feature_reader.read_metadata(batch, features)
    if columns.group in columns.categorical:
        arrays[SEEN] = encoded[get_feature_column(columns.group)] > OTHER
    unknown_counts = count_unknown_values(fields, encoded, len(batch))
    summary = RowSummary.from_rows(fields, encoded, len(batch))
    return batch.source, pa.table(arrays), unknown_counts, summary


def _measure_drift(
    model: ClickPredictor, summary: RowSummary, unknown_counts: UnknownCounts
) -> list[dict[str, Any]]:
    """Return the most drifted field first. A model saved by 0.3.0 has no reference values."""
    records: dict[str, dict[str, Any]] = {
        name: {"field": name, **rates.model_dump()}
        for name, rates in unknown_counts.compute_rates().items()
    }
    for name, rates in model.validation_rates.items():
        records[name] |= {f"val_{key}": value for key, value in rates}
    if reference := model.training_reference:
        for name, index in compute_stability_indices(
            reference.histograms, summary.histograms
        ).items():
            records[name]["psi"] = index
    return sorted(records.values(), key=lambda record: -record.get("psi", record["unseen"]))
