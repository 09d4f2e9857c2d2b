"""A saved ranking model, which recommends items for raw histories."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch

from ctrflow.arrays import Array
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.memory_reader import IN_MEMORY_SOURCE, read_in_memory
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.export import DEFAULT_K
from ctrflow.tasks.recommendation.histories import Histories
from ctrflow.tasks.recommendation.ids import format_item_ids, parse_item_id
from ctrflow.tasks.recommendation.models.base import (
    ContentRanker,
    RankedLists,
    Ranker,
    rank_top_items,
)
from ctrflow.tasks.recommendation.models.baselines.model import PopularityRanker
from ctrflow.tasks.recommendation.readers import read_items, select_item_columns
from ctrflow.tasks.recommendation.requests import Request, read_request, select_history_columns
from ctrflow.tasks.recommendation.saved_model import load_saved_model
from ctrflow.tasks.recommendation.schema import ITEM, NO_ITEM, POPULARITY, RANK, SCORE, SOURCE, USER
from ctrflow.tasks.shift import describe_unusable_fields

if TYPE_CHECKING:
    import pandas as pd

OUTPUT_BATCH_SIZE = 1 << 20
"""The maximum number of output rows in one record batch."""


class RankingPredictor:
    """The catalogue and the weights of one variant. Scores on the CPU."""

    command: ClassVar[str] = "recommend"

    def __init__(self, directory: Path) -> None:
        saved = load_saved_model(directory)
        self.card, self.name = saved.card, saved.card.variant.name
        self._ranker: Ranker = saved.model
        self.item_index = saved.item_index
        self._fallback = PopularityRanker(saved.popularity)
        self._content_encoder = saved.content_encoder

    @property
    def is_personalized(self) -> bool:
        """Whether the model uses the events of a history."""
        return self._ranker.input_item_count > 0

    @property
    def reads_content(self) -> bool:
        """Whether the model can use searches, and items that are not in its catalogue."""
        return isinstance(self._ranker, ContentRanker) and bool(self.card.columns.content_columns)

    @property
    def popularity(self) -> Array:
        """The number of training users of each item."""
        return self._fallback.user_counts.numpy()

    def recommend(
        self, history: Any, k: int = DEFAULT_K, *, repeats: bool | None = None, clusters: int = 0
    ) -> "pd.DataFrame":
        """`history` is rows of events of any number of users, or one user's list of item ids."""
        history = list(history) if getattr(history, "ndim", None) == 1 else history
        if isinstance(history, list | tuple) and not any(hasattr(row, "keys") for row in history):
            history = [parse_item_id(item, self.card.columns) for item in history or [None]]
        request = self.read_request(read_in_memory(history, self.get_history_selection("utf-8")))
        if message := describe_unusable_fields(request.unknown_counts, self.card.validation_rates):
            warnings.warn(message, stacklevel=2)
        batches = self.generate_recommendations(request, k, repeats, clusters)
        frame: pd.DataFrame = pa.Table.from_batches(batches).to_pandas()
        frame.attrs["anonymous_rows"] = request.anonymous_count
        return frame

    def predict(self, rows: Any, k: int = DEFAULT_K, clusters: int = 0) -> "pd.DataFrame":
        return self.recommend(rows, k, clusters=clusters)

    def with_items(self, items: Any) -> Self:
        """Return a copy whose catalogue has these items, replacing the content of known ones."""
        batches = read_in_memory(items, select_item_columns(self.card.columns, "utf-8"))
        return self.with_item_batches(batches, IN_MEMORY_SOURCE)

    def with_item_batches(self, batches: Iterable[RawBatch], source: str) -> Self:
        self._require_content_ranker(self._ranker, "adding items")
        items, excluded_count = read_items(batches, self.card.columns, source)
        if excluded_count:
            raise InputError(f"{source}: the item id is missing in {excluded_count:,} rows")
        return self.with_item_table(items)

    def with_item_table(self, items: pa.Table) -> Self:
        """`items` has the columns ITEM and CONTENT."""
        ranker = self._require_content_ranker(self._ranker, "adding items")
        known_ids, indices = self.item_index.values, self.item_index.find_indices(items[ITEM])
        new_ids = items[ITEM].filter(indices < 0).combine_chunks()
        indices[indices < 0] = len(known_ids) + np.arange(len(new_ids))
        content = torch.from_numpy(self._content_encoder.encode(items))
        user_counts = torch.nn.functional.pad(self._fallback.user_counts, (0, len(new_ids)))

        predictor = copy.copy(self)
        predictor.item_index = CategoryIndex(pa.concat_arrays([known_ids, new_ids]))
        predictor._fallback = PopularityRanker(user_counts)
        predictor._ranker = ranker.with_candidates(indices, content)
        return predictor

    def get_history_selection(self, encoding: str) -> ColumnSelection:
        return select_history_columns(self.card.columns, encoding)

    def read_request(self, batches: Iterable[RawBatch]) -> Request:
        ranker = self._ranker
        encoder = self._content_encoder if isinstance(ranker, ContentRanker) else None
        return read_request(batches, self.card, self.item_index, ranker.uses_event_order, encoder)

    def generate_recommendations(
        self, request: Request, k: int, repeats: bool | None, clusters: int
    ) -> Iterator[pa.RecordBatch]:
        """Yield the lists, with users in order of their first rows."""
        if k < 1:
            raise InputError(f"k must be at least 1, got {k}")
        if clusters < 0:
            raise InputError(f"clusters must be at least 0, got {clusters}")
        ranker = self._ranker
        if isinstance(ranker, ContentRanker) and len(request.content):
            ranker = ranker.with_input_items(torch.from_numpy(request.content))
        if clusters:
            ranker = self._require_content_ranker(ranker, "clusters").with_clusters(clusters)
        repeats = self.card.allows_repeats if repeats is None else repeats
        if ranker.recommends_only_repeats and not repeats:
            raise InputError(f"{self.name} recommends only repeats, so repeats must not be false")

        item_count = len(self._fallback.user_counts)
        users_per_batch = max(OUTPUT_BATCH_SIZE // min(k, item_count), 1)
        for start in range(0, max(len(request.users), 1), users_per_batch):
            user_slice = slice(start, start + users_per_batch)
            histories = request.histories.take_rows(user_slice)
            seen = None if repeats else request.seen.take_rows(user_slice)
            lists = rank_top_items(ranker, self._fallback, histories, k, item_count, seen)
            rows, ranks = np.nonzero(lists.items != NO_ITEM)
            item_ids = self.item_index.values.take(lists.items[rows, ranks])
            sources = pa.array([POPULARITY, "model"]).take(lists.is_personalized[rows].astype(int))
            yield pa.record_batch(
                {
                    USER: request.users[user_slice].take(rows),
                    RANK: (ranks + 1).astype(np.int32),
                    ITEM: format_item_ids(item_ids, self.card.columns),
                    SCORE: lists.scores[rows, ranks],
                    SOURCE: sources,
                }
            )

    def rank_items(
        self, histories: Histories, k: int, repeats: bool, searches: pa.Table
    ) -> RankedLists:
        """Rank the catalogue. Indices beyond it in `histories` are rows of `searches`' content."""
        ranker, seen = self._ranker, None if repeats else histories
        if isinstance(ranker, ContentRanker) and len(searches):
            content = torch.from_numpy(self._content_encoder.encode(searches))
            ranker = ranker.with_input_items(content)
        return rank_top_items(ranker, self._fallback, histories, k, len(self.popularity), seen)

    def _require_content_ranker(self, ranker: Ranker, feature: str) -> ContentRanker:
        if not isinstance(ranker, ContentRanker):
            raise InputError(
                f"{feature} requires a content-based model such as two-tower, not {self.name}"
            )
        return ranker
