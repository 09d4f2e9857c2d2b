"""Rank the skills of raw postings with a saved model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from ctrflow.arrays import Array, FloatArray, enumerate_within_groups, pack_integers
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.schema import PREDICTION, PROBABILITY, ROW
from ctrflow.tasks.classification.predictor import ClickPredictor
from ctrflow.tasks.predictor import RowPredictor
from ctrflow.tasks.shift import UnknownCounts
from ctrflow.tasks.skills.features import FeatureExtractor
from ctrflow.tasks.skills.labels import find_candidate_indices
from ctrflow.tasks.skills.readers import read_posting_texts, select_posting_columns
from ctrflow.tasks.skills.records import RANK
from ctrflow.tasks.skills.tagger import POSTING_BATCH_SIZE, SKILL


class SkillPredictor(RowPredictor):
    """Outputs a row for each posting and listed skill that it mentions, by descending score."""

    output_columns = always_written_columns = (RANK, SKILL, PROBABILITY, PREDICTION)

    def __init__(self, directory: Path) -> None:
        self.classifier = ClickPredictor(directory)
        self._extractor = FeatureExtractor.load(directory)
        self.columns, self.tagger = self._extractor.card.columns, self._extractor.tagger
        self.name, self.threshold = self.classifier.name, self.classifier.threshold
        self.id_columns = (self.columns.posting,)

    def get_column_selection(
        self, encoding: str, passthrough_columns: Sequence[str]
    ) -> ColumnSelection:
        selection = select_posting_columns(self.columns, encoding)
        return selection._replace(optional=passthrough_columns)

    def predict_batch(
        self, batch: RawBatch, unknown_counts: UnknownCounts | None = None
    ) -> dict[str, Any]:
        """A posting without candidates gets one row of nulls. Unknown values are not counted."""
        postings = pa.table(read_posting_texts(batch, self.columns))
        rows, skills, scores = self._score_candidates(postings)

        ids = mask_missing_ids(batch.read_categories(self.id_columns)[0])
        # A row with neither id nor text, such as a row of units, is not a posting.
        is_posting = np.any([column.is_valid() for column in (ids, *postings.columns)], axis=0)
        unmatched_rows = np.setdiff1d(np.flatnonzero(is_posting), rows)
        rows = np.concatenate([rows, unmatched_rows])
        skills = np.concatenate([skills, np.zeros_like(unmatched_rows)])
        scores = np.concatenate([scores, np.full(len(unmatched_rows), np.nan)])

        order = np.lexsort((-scores, rows))
        rows, skills, scores = rows[order], skills[order], scores[order]
        is_null = np.isnan(scores)
        return {
            RANK: pa.array(enumerate_within_groups(rows).astype(np.int32) + 1, mask=is_null),
            SKILL: self.tagger.skill_names.take(pa.array(skills, mask=is_null)),
            PROBABILITY: pa.array(scores, mask=is_null),
            PREDICTION: pa.array((scores >= self.threshold).astype(np.int32), mask=is_null),
            ROW: rows,
        }

    def build_frame(
        self, scored_batches: Sequence[tuple[RawBatch, dict[str, Any]]], index: pd.Index | None
    ) -> pd.DataFrame:
        """Prepend the posting's id. `index` is unused, because a posting has several rows."""
        id_column, frames = self.columns.posting, []
        for batch, outputs in scored_batches:
            columns = {id_column: batch.read_categories([id_column])[0].take(outputs[ROW])}
            columns |= {name: outputs[name] for name in self.output_columns}
            frames.append(pa.table(columns).to_pandas())
        if not frames:
            return pd.DataFrame(columns=[id_column, *self.output_columns])
        return pd.concat(frames, ignore_index=True)

    def find_candidates(self, postings: pa.Table) -> Array:
        """Return the packed (posting index, skill index) pairs, in ascending order."""
        batches = []
        for start in range(0, len(postings), POSTING_BATCH_SIZE):
            tagged = self.tagger.tag_postings(postings.slice(start, POSTING_BATCH_SIZE))
            posting_indices, skills = tagged.candidates
            batches.append(pack_integers(posting_indices + start, skills))
        return np.concatenate(batches)

    def score_skills(
        self, postings: pa.Table, posting_indices: Array, skill_names: pa.Array
    ) -> FloatArray:
        """Return the probability of each (posting, skill) pair, or NaN if it is no candidate."""
        rows, skills, scores = self._score_candidates(postings)
        pairs = pack_integers(posting_indices, self.tagger.matcher.match_exactly(skill_names))
        indices = find_candidate_indices(pack_integers(rows, skills), pairs)
        probabilities: FloatArray = np.append(scores, np.nan)[indices]
        return probabilities

    def _score_candidates(self, postings: pa.Table) -> tuple[Array, Array, Array]:
        """Return the row index, skill index and probability of each candidate."""
        rows, skills, scores = [], [], []
        for start in range(0, max(len(postings), 1), POSTING_BATCH_SIZE):
            tagged = self.tagger.tag_postings(postings.slice(start, POSTING_BATCH_SIZE))
            posting_indices, skill_indices = tagged.candidates
            rows.append(posting_indices + start)
            skills.append(skill_indices)
            scores.append(self.classifier.probabilities(self._extractor.compute_features(tagged)))
        return np.concatenate(rows), np.concatenate(skills), np.concatenate(scores)
