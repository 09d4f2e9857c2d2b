"""Assign the indices by which models know items and users.

Training items come first, by descending popularity. They are followed by the items that first
appear in the item table, in validation and in test, so that each split's candidates are a prefix.
Training users come first too, so that a rating model's table holds no others.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.arrays import Array, pack_integers, unpack_integers
from ctrflow.data.io.partitions import read_column, read_columns
from ctrflow.data.schema import SPLIT, TIME
from ctrflow.tasks.recommendation.item_features import extract_content
from ctrflow.tasks.recommendation.records import SampleSummary
from ctrflow.tasks.recommendation.schema import (
    CONTENT,
    ITEM,
    ITEM_TABLE_DIRECTORY,
    ITEMS,
    POPULARITY,
    TEST,
    TRAIN,
    USER,
    USERS,
    VAL,
)

ITEM_TABLE_STAGE, UNUSED_STAGE = TRAIN + 0.5, TEST + 1.0
"""An item's stage is the first split that has it, or one of these."""


class IndexedSample:
    """The sampled events that are in a split, with the final index of each item and user."""

    def __init__(self, directory: Path, summary: SampleSummary, events: pa.Table) -> None:
        """`events` has the sample's indices, which are in order of appearance."""
        self.summary, self.events = summary, events
        users, items, splits = (events[name].to_numpy() for name in (USER, ITEM, SPLIT))
        self.is_training = (splits == TRAIN) & (items >= 0)
        training_users, training_items = users[self.is_training], items[self.is_training]

        self._item_table = None
        if summary.columns.items:
            self._item_table = read_columns(directory / ITEM_TABLE_DIRECTORY, [*CONTENT])
        self._stages = self._find_stages(items, splits)
        train_count, val_count, test_count = (
            int((self._stages <= split).sum()) for split in (TRAIN, VAL, TEST)
        )
        self.candidate_counts = (train_count, val_count, test_count)

        _, pair_items = unpack_integers(
            pc.unique(pack_integers(training_users, training_items)).to_numpy()
        )
        popularity = np.bincount(pair_items, minlength=summary.item_count)
        item_ids = read_column(directory / ITEMS, ITEM)
        sort_keys = (pc.rank(item_ids).to_numpy(), -popularity, self._stages)
        self._item_order = order = np.lexsort(sort_keys)[:test_count]
        self.catalogue_table = pa.table({ITEM: item_ids.take(order), POPULARITY: popularity[order]})
        self.item_indices = self._reindex_items(items)

        is_training_user = np.bincount(training_users, minlength=summary.user_count) > 0
        user_order = np.argsort(~is_training_user, kind="stable")
        self.training_user_count = int(is_training_user.sum())
        self.user_ids = read_column(directory / USERS, USER).take(user_order)
        self.user_indices = user_order.argsort().astype(np.int32)[users]

    def collect_content(self) -> tuple[pa.Table, NDArray[np.bool_]]:
        """Return the content of each item and search by index, and whether training has it."""
        content, order = self._item_table or self._find_earliest_content(), self._item_order
        item_content = content.take(pa.array(order, mask=order >= len(content)))
        searches = self.events.filter(pc.field(ITEM) < 0)
        is_training = np.append(self._stages[order], searches[SPLIT].to_numpy()) == TRAIN
        return pa.concat_tables([item_content, extract_content(searches)]), is_training

    def _find_stages(self, items: Array, splits: Array) -> Array:
        stages = np.full(self.summary.item_count, UNUSED_STAGE)
        for split in (TEST, VAL, TRAIN):
            stages[items[(splits == split) & (items >= 0)]] = split
        table_item_count = len(self._item_table or ())
        stages[:table_item_count] = stages[:table_item_count].clip(max=ITEM_TABLE_STAGE)
        return stages

    def _reindex_items(self, items: Array) -> Array:
        """Return each event's final index. Each search gets a distinct one, after the items."""
        item_count = len(self._item_order)
        new_indices = np.zeros(self.summary.item_count, np.int32)
        new_indices[self._item_order] = np.arange(item_count)
        indices, search_rows = new_indices[items], np.flatnonzero(items < 0)
        indices[search_rows] = item_count + np.arange(len(search_rows))
        return indices

    def _find_earliest_content(self) -> pa.Table:
        """Return each item's earliest title, category and aspects in its first split."""
        events, items = self.events, self.events[ITEM].to_numpy()
        rows = np.flatnonzero((items >= 0) & (events[SPLIT].to_numpy() == self._stages[items]))
        rows = rows[events[TIME].to_numpy()[rows].argsort(kind="stable")]
        content = {}
        for name in CONTENT:
            valid_rows = rows[events[name].is_valid().to_numpy()[rows]]
            distinct_items, first_indices = np.unique(items[valid_rows], return_index=True)
            source_rows = np.full(self.summary.item_count, -1)
            source_rows[distinct_items] = valid_rows[first_indices]
            content[name] = events[name].take(pa.array(source_rows, mask=source_rows < 0))
        return pa.table(content)
