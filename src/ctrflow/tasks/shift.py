"""Compare each field's missing and unseen rates in scored rows with those in validation rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from ctrflow.config.base import BaseConfig
from ctrflow.errors import InputError

MIN_ROW_COUNT = 10
"""The rates of fewer rows are not compared."""
MAX_REFERENCE_RATE = 0.1
MAX_UNKNOWN_RATE = 0.5
"""A field is unusable above this rate, if its reference rate is at most MAX_REFERENCE_RATE."""
MIN_REPORTED_INCREASE = 0.05
MIN_STANDARD_ERRORS = 4
EXAMPLE_COUNT = 3


class UnknownRates(BaseConfig):
    """Fractions of rows. Each value of a multi-valued cell counts as an equal part of its row."""

    missing: float
    unseen: float
    """Not in the vocabulary, which includes the values that were too rare in training."""

    @property
    def total(self) -> float:
        return self.missing + self.unseen


@dataclass
class UnknownCounts:
    """Row counts by field."""

    row_count: int = 0
    missing: dict[str, float] = field(default_factory=dict)
    unseen: dict[str, float] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)
    """Raw values of the fields that are mostly unknown in some batch."""

    def merge_counts(self, other: Self) -> None:
        self.row_count += other.row_count
        for totals, counts in ((self.missing, other.missing), (self.unseen, other.unseen)):
            totals.update({name: totals.get(name, 0) + count for name, count in counts.items()})
        self.examples = other.examples | self.examples

    def compute_rates(self) -> dict[str, UnknownRates]:
        """Return the rates by field, rounded so that they do not depend on the summation order."""
        return {
            name: UnknownRates(
                missing=round(self.missing[name] / self.row_count, 6),
                unseen=round(self.unseen[name] / self.row_count, 6),
            )
            for name in self.missing
        }


def describe_unusable_fields(counts: UnknownCounts, reference: Mapping[str, UnknownRates]) -> str:
    """Describe the fields that were almost always known and are mostly unknown, or return ""."""
    if counts.row_count < MIN_ROW_COUNT:
        return ""
    return "; ".join(
        f"field {name} is unknown in {rates.total:.1%} of rows "
        f"({rates.unseen:.1%} unseen, {rates.missing:.1%} missing) "
        f"against {reference[name].total:.1%} in validation, "
        f"with values such as {', '.join(counts.examples.get(name, ()))}"
        for name, rates in counts.compute_rates().items()
        if name in reference
        and reference[name].total <= MAX_REFERENCE_RATE
        and rates.total > MAX_UNKNOWN_RATE
    )


class ShiftMonitor:
    """Checks each scored file, and their total, against the `reference` rates."""

    def __init__(self, reference: Mapping[str, UnknownRates], allow_shift: bool) -> None:
        self._reference, self._allow_shift = reference, allow_shift
        self._source, self._file_counts, self._total_counts = "", UnknownCounts(), UnknownCounts()

    def add_block(self, source: str, counts: UnknownCounts) -> None:
        if source != self._source:
            self._check_counts(self._source, self._file_counts)
            self._source, self._file_counts = source, UnknownCounts()
        self._file_counts.merge_counts(counts)
        self._total_counts.merge_counts(counts)

    def finish_input(self, location: str) -> None:
        self._check_counts(self._source, self._file_counts)
        self._check_counts(location, self._total_counts)

    def describe_shifted_fields(self) -> list[str]:
        """Return a line for each field whose missing or unseen rate increased significantly."""
        return [
            f"Field {name} has shifted: {rates.unseen:.1%} unseen and {rates.missing:.1%} missing, "
            f"against {expected.unseen:.1%} and {expected.missing:.1%} in validation."
            for name, rates in self._total_counts.compute_rates().items()
            if (expected := self._reference.get(name))
            and (
                self._has_increased(rates.unseen, expected.unseen)
                or self._has_increased(rates.missing, expected.missing)
            )
        ]

    def _has_increased(self, rate: float, reference_rate: float) -> bool:
        variance = reference_rate * (1 - reference_rate) / self._total_counts.row_count
        min_increase = max(MIN_REPORTED_INCREASE, MIN_STANDARD_ERRORS * math.sqrt(variance))
        return rate - reference_rate > min_increase

    def _check_counts(self, source: str, counts: UnknownCounts) -> None:
        if not self._allow_shift and (message := describe_unusable_fields(counts, self._reference)):
            raise InputError(f"{source}: {message}; correct the column, or pass --allow-shift")
