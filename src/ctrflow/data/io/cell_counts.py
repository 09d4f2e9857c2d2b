"""Count the cells that reading replaced or truncated."""

from collections import Counter
from collections.abc import Iterable

PLACEHOLDER, TRUNCATED = "placeholder", "truncated"
DESCRIPTIONS = {
    PLACEHOLDER: "placeholders read as missing values",
    TRUNCATED: "cells truncated to their last values",
}
MAX_LISTED_COLUMNS = 5

type CellCounts = dict[str, dict[str, int]]
"""By key of DESCRIPTIONS, then by column."""


def sum_cell_counts(summands: Iterable[CellCounts]) -> CellCounts:
    totals: dict[str, Counter[str]] = {}
    for summand in summands:
        for category, counts in summand.items():
            totals.setdefault(category, Counter()).update(counts)
    return {category: dict(sorted(totals[category].items())) for category in sorted(totals)}


def describe_cell_counts(counts: CellCounts) -> str:
    """Return a summary such as "placeholders read as missing values: price 2, age 1", or ""."""
    clauses = []
    for category, description in DESCRIPTIONS.items():
        column_counts = counts.get(category, {}).items()
        if columns := sorted(column_counts, key=lambda pair: (-pair[1], pair[0])):
            listed = [f"{name} {count:,}" for name, count in columns[:MAX_LISTED_COLUMNS]]
            if unlisted := columns[MAX_LISTED_COLUMNS:]:
                listed.append(f"other columns {sum(count for _, count in unlisted):,}")
            clauses.append(f"{description}: {', '.join(listed)}")
    return "; ".join(clauses)
