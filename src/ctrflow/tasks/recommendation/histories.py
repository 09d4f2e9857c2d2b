"""Histories and queries, as index ranges in one array of events sorted by user and time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array, enumerate_within_groups, pack_integers, unpack_integers
from ctrflow.data.schema import SPLIT, TIME
from ctrflow.tasks.recommendation.schema import EVENT, ITEM, TARGET, TRAIN, USER

MAX_HISTORY_LENGTH = 5_000
"""In a split by time. Without a limit, the cost of a bot's queries would be quadratic."""


class Histories(NamedTuple):
    """History i is the events `starts[i]:ends[i]`. A search has an index beyond the catalogue."""

    items: Array
    event_types: Array
    starts: Array
    ends: Array

    @property
    def size(self) -> int:
        return len(self.starts)

    def take_rows(self, rows: Array | slice) -> "Histories":
        return self._replace(starts=self.starts[rows], ends=self.ends[rows])

    def get_bounds(self) -> Array:
        """Return each history's start and end, with shape (histories, 2)."""
        return np.stack([self.starts, self.ends], 1)

    @property
    def lengths(self) -> Array:
        lengths: Array = self.ends - self.starts
        return lengths

    def keep_latest(self, max_length: int) -> "Histories":
        return self._replace(starts=np.maximum(self.starts, self.ends - max_length))

    def flatten_events(self) -> tuple[Array, Array]:
        """Return the history index of each event of each history, and its index in `items`."""
        lengths = self.lengths
        history_indices = np.arange(self.size).repeat(lengths)
        offsets = (self.ends - lengths.cumsum()).repeat(lengths)
        return history_indices, np.arange(len(history_indices)) + offsets

    def flatten_items(self, item_count: int) -> tuple[Array, Array]:
        """Return the history index and the item of each event whose item is below `item_count`."""
        history_indices, event_indices = self.flatten_events()
        items = self.items[event_indices]
        mask = items < item_count
        return history_indices[mask], items[mask]

    def get_distinct_items(self, item_count: int) -> tuple[Array, Array]:
        """Return the pairs of `flatten_items`, sorted and without duplicates."""
        pairs = np.sort(pack_integers(*self.flatten_items(item_count)))
        return unpack_integers(pairs[np.diff(pairs, prepend=-1) != 0])


@dataclass(frozen=True)
class Queries:
    """A query's targets are a user's items at one time, and its history is their earlier events."""

    users: Array
    times: Array
    histories: Histories
    targets: Histories

    def take_rows(self, rows: Array) -> Self:
        return replace(
            self,
            users=self.users[rows],
            times=self.times[rows],
            histories=self.histories.take_rows(rows),
            targets=self.targets.take_rows(rows),
        )

    def sample_rows(self, max_count: int) -> Self:
        """Return at most `max_count` queries, divided evenly among the users."""
        return self.take_rows(sample_by_user(self.users, max_count, np.random.default_rng(0)))


def sample_by_user(users: Array, max_count: int, rng: np.random.Generator) -> Array:
    """Return the ascending indices of at most `max_count` elements, sampled round-robin by user."""
    if len(users) <= max_count:
        return np.arange(len(users))
    order = rng.permutation(len(users))
    order = order[users[order].argsort(kind="stable")]
    rounds = enumerate_within_groups(users[order])
    last_round = np.searchsorted(np.bincount(rounds).cumsum(), max_count)
    complete, partial = order[rounds < last_round], order[rounds == last_round]
    evenly_spaced = np.linspace(0, len(partial) - 1, max_count - len(complete)).astype(int)
    return np.sort(np.append(complete, partial[evenly_spaced]))


class EventLog:
    """The encoded events. Among a user's events at one time, searches precede items."""

    def __init__(self, table: pa.Table, item_count: int) -> None:
        def read_writable_array(name: str) -> Array:
            array: Array = np.require(table[name].to_numpy(), requirements="W")
            return array

        self.users = read_writable_array(USER)
        self.items = read_writable_array(ITEM)
        self.event_types = read_writable_array(EVENT)
        self.times = read_writable_array(TIME)
        self.splits = read_writable_array(SPLIT)
        self.is_target = read_writable_array(TARGET)
        self.item_count = item_count
        self.is_training = (self.splits == TRAIN) & (self.items < item_count)

    def get_queries(self, split: int) -> Queries:
        """In the training split, every item event is a target."""
        is_target = self.is_training if split == TRAIN else self.is_target & (self.splits == split)
        rows = np.flatnonzero(is_target)
        users, times = self.users[rows], self.times[rows]
        is_first = np.append(True, (users[1:] != users[:-1]) | (times[1:] != times[:-1]))
        is_last = np.roll(is_first, -1)
        targets = Histories(self.items, self.event_types, rows[is_first], rows[is_last] + 1)
        users, times = users[is_first], times[is_first]
        return Queries(users, times, self.find_histories(users, times), targets)

    def withhold_recent_events(self, queries: Queries, minutes: float) -> Queries:
        """Return `queries` without the events of the last `minutes` before each."""
        histories = self.find_histories(queries.users, queries.times - 60 * minutes)
        return replace(queries, histories=histories)

    def find_histories(self, users: Array, times: Array) -> Histories:
        """Return each user's events strictly before the corresponding time."""
        starts = np.searchsorted(self.users, users)
        ends = np.searchsorted(self._sort_keys, _build_sort_keys(users, times))
        # In a split by user the time is infinite, and the history is not truncated.
        starts = np.where(np.isinf(times), starts, np.maximum(starts, ends - MAX_HISTORY_LENGTH))
        return Histories(self.items, self.event_types, starts, ends)

    @cached_property
    def _sort_keys(self) -> Array:
        return _build_sort_keys(self.users, self.times)


def _build_sort_keys(users: Array, times: Array) -> Array:
    """Return complex numbers, which NumPy orders by real part and then by imaginary part."""
    return np.stack([users, times], 1, dtype=np.float64).view(np.complex128)[:, 0]
