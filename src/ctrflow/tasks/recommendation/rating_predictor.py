"""A saved rating model, which predicts the ratings of user-item pairs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, override

import numpy as np
import torch

from ctrflow.arrays import Array, FloatArray
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.partitions import read_column
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.join_keys import read_keys
from ctrflow.data.schema import PREDICTION
from ctrflow.tasks.predictor import RowPredictor
from ctrflow.tasks.recommendation.ids import count_unknown_ids, format_item_ids
from ctrflow.tasks.recommendation.models.base import Rater
from ctrflow.tasks.recommendation.readers import select_event_columns
from ctrflow.tasks.recommendation.saved_model import load_saved_model
from ctrflow.tasks.recommendation.schema import USER, USERS
from ctrflow.tasks.shift import UnknownCounts

UNKNOWN_INDEX = -1


class RatingPredictor(RowPredictor):
    output_columns = (PREDICTION,)
    output_dtypes = MappingProxyType({PREDICTION: np.float64})

    def __init__(self, directory: Path) -> None:
        saved = load_saved_model(directory)
        self.card, columns = saved.card, saved.card.columns
        self._model: Rater = saved.model
        self.name = saved.card.variant.name
        self.validation_rates = saved.card.validation_rates
        self.id_columns = (columns.user, *columns.item_columns)
        self.always_written_columns = (*self.id_columns, PREDICTION)
        self.item_index = saved.item_index
        self.user_index = CategoryIndex(read_column(directory / USERS, USER).combine_chunks())
        self._id_fields = (
            (columns.user, (columns.user,), self.user_index),
            (columns.item_name, columns.item_columns, saved.item_index),
        )

    @override
    def get_column_selection(
        self, encoding: str, passthrough_columns: Sequence[str]
    ) -> ColumnSelection:
        selection = select_event_columns(self.card.columns, encoding)
        return selection._replace(
            required=self.id_columns, optional=passthrough_columns, numeric=()
        )

    @override
    def predict_batch(
        self, batch: RawBatch, unknown_counts: UnknownCounts | None = None
    ) -> dict[str, Any]:
        index_arrays, batch_counts = [], UnknownCounts(len(batch))
        for field_name, key_columns, index in self._id_fields:
            ids = read_keys(batch, key_columns)
            indices = index.find_indices(ids)
            index_arrays.append(indices)
            if unknown_counts is not None:
                formatted_ids = format_item_ids(ids, self.card.columns)
                field_counts = count_unknown_ids(field_name, formatted_ids, indices)
                batch_counts.merge_counts(replace(field_counts, row_count=0))
        if unknown_counts is not None and len(batch):
            unknown_counts.merge_counts(batch_counts)
        return {PREDICTION: self.predict_ratings(*index_arrays)}

    @torch.no_grad()
    def predict_ratings(self, users: Array, items: Array) -> FloatArray:
        """Take indices in `user_index` and `item_index`, which are negative for unknown ids."""
        tensors = (torch.from_numpy(indices.clip(min=UNKNOWN_INDEX)) for indices in (users, items))
        return self._model.predict_ratings(*tensors).clamp(*self.card.rating_range).double().numpy()
