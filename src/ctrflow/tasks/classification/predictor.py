"""Score raw rows with a saved click model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch

from ctrflow.arrays import FloatArray
from ctrflow.artifacts.manifest import read_verified_summary
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.feature_reader import FeatureReader
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.list_parser import LIST_LITERAL
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.data.io.partitions import list_parts, read_part
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.labelled_source import SIDE_TABLE_DIRECTORY
from ctrflow.data.schema import PREDICTION, PROBABILITY, get_feature_column, get_probability_column
from ctrflow.data.string_index import StringIndex
from ctrflow.results.records import WEIGHTS_FILE
from ctrflow.tasks.classification.dataset import build_features, predict_logits
from ctrflow.tasks.classification.encoding import Encoder
from ctrflow.tasks.classification.export import ModelCard
from ctrflow.tasks.classification.models.registry import load_classifier
from ctrflow.tasks.classification.shift import count_unknown_values, find_unknown_rows
from ctrflow.tasks.classification.training_reference import read_row_hashes
from ctrflow.tasks.parallel_scoring import map_batches
from ctrflow.tasks.predictor import RowPredictor
from ctrflow.tasks.shift import EXAMPLE_COUNT, MAX_UNKNOWN_RATE, UnknownCounts

MAX_EXAMPLE_ROWS = 100
"""Examples of a field's unknown values are taken from at most this many rows of a batch."""


class ClickPredictor(RowPredictor):
    """The reader, encoder, weights, calibrator and threshold of one variant. Scores on the CPU."""

    always_written_columns = (PROBABILITY, PREDICTION)

    def __init__(self, directory: Path) -> None:
        card = read_verified_summary(directory, ModelCard)
        self.name, self.threshold, self.columns = card.variant.name, card.threshold, card.columns
        self.id_columns = card.columns.ids
        self.validation_rates = card.validation_rates
        self.model_name, self.training_reference = card.variant.model, card.training_reference
        self.training_hashes = read_row_hashes(directory) if card.training_reference else None
        self.calibrator = card.calibrator
        self.calibrators = {PROBABILITY: card.calibrator} | {
            get_probability_column(name): card.auxiliary_calibrators[name]
            for name in card.fields.auxiliary_labels
        }
        """By output column, in the order of the classifier's labels."""
        self.output_dtypes = {PROBABILITY: np.float64, PREDICTION: np.int32}
        self.output_dtypes |= dict.fromkeys(self.calibrators, np.float64)
        self.output_columns = tuple(self.output_dtypes)
        self.encoder = Encoder.load(card.fields, directory)
        self.feature_reader = self._create_feature_reader(directory)
        # Parameter initialization would otherwise advance the caller's random generator.
        with torch.random.fork_rng(devices=[]):
            self.classifier = load_classifier(card.variant, card.fields, directory / WEIGHTS_FILE)

    def probabilities(self, rows: Any) -> FloatArray:
        """Score a DataFrame, an Arrow table, a dict that is one row, or a list of dicts."""
        batches = read_in_memory(rows, self.get_column_selection("utf-8", ()))
        outputs = map_batches(self._compute_outputs, batches)
        return np.concatenate([np.empty(0), *(each[PROBABILITY] for each in outputs)])

    def get_column_selection(
        self, encoding: str, passthrough_columns: Sequence[str]
    ) -> ColumnSelection:
        return self.feature_reader.select_columns(False, encoding, passthrough_columns)

    def predict_batch(
        self, batch: RawBatch, unknown_counts: UnknownCounts | None = None
    ) -> dict[str, Any]:
        outputs: dict[str, Any] = self._compute_outputs(batch, unknown_counts)
        outputs[PREDICTION] = (outputs[PROBABILITY] >= self.threshold).astype(np.int32)
        return {name: outputs[name] for name in self.output_columns}

    def _compute_outputs(
        self, batch: RawBatch, unknown_counts: UnknownCounts | None = None
    ) -> dict[str, FloatArray]:
        if not len(batch):
            return dict.fromkeys(self.calibrators, np.empty(0))
        encoded = self.encoder.encode(self.feature_reader.read_features(batch))
        if unknown_counts is not None:
            unknown_counts.merge_counts(self._count_unknown(batch, encoded))
        return self.score_encoded(encoded, len(batch))

    def score_encoded(self, encoded: dict[str, Any], row_count: int) -> dict[str, FloatArray]:
        """Return each label's probabilities, by output column."""
        features = build_features(self.encoder.fields, encoded, row_count)
        logits = predict_logits(self.classifier.compute_label_logits, features)
        return {
            name: calibrator.compute_probabilities(logits[:, index])
            for index, (name, calibrator) in enumerate(self.calibrators.items())
        }

    def _count_unknown(self, batch: RawBatch, encoded: dict[str, Any]) -> UnknownCounts:
        """Count unknown values, with examples for each field that is mostly unknown."""
        counts = count_unknown_values(self.encoder.fields, encoded, len(batch))
        join_keys = {name: join.key_columns for join in self.columns.joins for name in join.columns}
        join_keys |= dict.fromkeys(self.columns.derived, (str(self.columns.time),))
        for name in counts.missing:
            if counts.missing[name] + counts.unseen[name] > MAX_UNKNOWN_RATE * len(batch):
                missing, unseen = find_unknown_rows(encoded[get_feature_column(name)])
                fractions = np.add(missing, unseen, dtype=float)
                row_count = min(int(np.count_nonzero(fractions)), MAX_EXAMPLE_ROWS)
                rows = np.argsort(-fractions, kind="stable")[:row_count]
                source_columns = [name] if name in batch.columns else join_keys[name]
                counts.examples[name] = batch.format_values(source_columns, rows)[:EXAMPLE_COUNT]
        return counts

    def _create_feature_reader(self, directory: Path) -> FeatureReader:
        side_tables = [read_part(path) for path in list_parts(directory / SIDE_TABLE_DIRECTORY)]
        if self.validation_rates:
            return FeatureReader(self.columns, side_tables, CategoryIndex, [])
        # Models saved by 0.3.0 have no rates, and match join keys as written.
        unsplit_columns = list(filter(self._has_unsplit_values, self.columns.multi_valued))
        return FeatureReader(self.columns, side_tables, StringIndex, unsplit_columns)

    def _has_unsplit_values(self, name: str) -> bool:
        """Whether a vocabulary has list literals or separators, as one saved by 0.3.0 can."""
        values = self.encoder.vocabularies[name].values
        return bool(
            pc.match_substring(values, self.columns.separator).true_count
            or pc.match_substring_regex(values, LIST_LITERAL).true_count
        )
