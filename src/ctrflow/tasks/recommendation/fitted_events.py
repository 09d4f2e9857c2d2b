"""A saved recommender's record of its training and validation events.

Saved models depend on the keys. Imports no PyTorch.
"""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ctrflow.arrays import Array, FloatArray
from ctrflow.data.categories import NormalizationRule
from ctrflow.data.io.partitions import read_column, read_part
from ctrflow.data.io.row_hashes import Hashes, hash_texts, mix_hashes
from ctrflow.data.schema import SPLIT, TIME
from ctrflow.tasks.recommendation.config import EventColumns, SplitStepConfig
from ctrflow.tasks.recommendation.schema import ITEM, ITEMS, TEST, TRAIN, USER, USERS

FITTED_EVENTS_FILE = "fitted_events.parquet"
KEY = "key"
DISCARDED_BITS = np.uint64(16)
"""Shorter keys compress better. A collision only excludes a new event."""


def hash_ids(ids: pa.Array | pa.ChunkedArray) -> Hashes:
    """Return equal hashes for the spellings of one id, such as 007 and 7."""
    return hash_texts(NormalizationRule().normalize_texts(ids))


def compute_pair_keys(user_hashes: Hashes, item_hashes: Hashes) -> Hashes:
    return (
        mix_hashes(mix_hashes(np.zeros_like(user_hashes), user_hashes), item_hashes)
        >> DISCARDED_BITS
    )


class FittedEvents(NamedTuple):
    """Records users and their end times if time separates the splits, and else user-item pairs."""

    keys: Hashes
    """Sorted and distinct."""
    end_times: FloatArray | None
    """The time of each user's last fitted event, or None if the keys are of pairs."""

    @classmethod
    def from_sample(
        cls,
        sample_directory: Path,
        events: pa.Table,
        columns: EventColumns,
        config: SplitStepConfig,
    ) -> Self:
        """`events` has the sample's rows and their splits, which are negative if unused."""
        users, items, splits = (events[name].to_numpy() for name in (USER, ITEM, SPLIT))
        user_hashes = hash_ids(read_column(sample_directory / USERS, USER))
        # A validation user's unused events are recorded too, or they would be its only targets.
        is_test_user = np.bincount(users[splits == TEST], minlength=len(user_hashes)) > 0
        is_fitted = np.where(splits >= TRAIN, splits != TEST, ~is_test_user[users])
        # With `split.by: last`, a test event may have the time of a fitted one.
        if columns.time and not config.is_rating_task and config.by != "last":
            keys, key_indices = np.unique(user_hashes, return_inverse=True)
            end_times = np.full(len(keys), -np.inf)
            times = events[TIME].to_numpy()[is_fitted]
            np.maximum.at(end_times, key_indices[users[is_fitted]], times)
            return cls(keys[end_times > -np.inf], end_times[end_times > -np.inf])
        is_fitted &= items >= 0
        item_hashes = hash_ids(read_column(sample_directory / ITEMS, ITEM))
        keys = compute_pair_keys(user_hashes[users[is_fitted]], item_hashes[items[is_fitted]])
        keys.sort()
        return cls(keys[np.append(True, keys[1:] != keys[:-1])], None)

    @classmethod
    def load(cls, directory: Path) -> Self | None:
        """Return None for a model that was saved without the record, as by 0.3.0."""
        if not (directory / FITTED_EVENTS_FILE).exists():
            return None
        table = read_part(directory / FITTED_EVENTS_FILE)
        end_times = table[TIME].to_numpy() if TIME in table.column_names else None
        return cls(table[KEY].to_numpy(), end_times)

    def save(self, directory: Path) -> None:
        times = {} if self.end_times is None else {TIME: self.end_times}
        pq.write_table(
            pa.table({KEY: self.keys, **times}),
            directory / FITTED_EVENTS_FILE,
            use_dictionary=False,
            column_encoding={KEY: "DELTA_BINARY_PACKED"},
        )

    def find_fitted(
        self, user_hashes: Hashes, item_hashes: Hashes, times: Array | None
    ) -> NDArray[np.bool_]:
        """Return a mask of the events. Without `times`, it has all events of a recorded user."""
        has_pairs = self.end_times is None
        keys = compute_pair_keys(user_hashes, item_hashes) if has_pairs else user_hashes
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        is_fitted: NDArray[np.bool_] = self.keys[indices] == keys
        if self.end_times is not None and times is not None:
            is_fitted &= times <= self.end_times[indices]
        return is_fitted
