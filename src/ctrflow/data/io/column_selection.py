"""Specify the columns to read from a table, and match them with its header."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ctrflow.config.data import CRITEO, Dialect, normalize_column_name
from ctrflow.errors import InputError

MAX_COLUMNS = 10_000
MAX_LISTED_NAMES = 8
ROW_ID_NAMES = ("id", "row_id", "index")
"""Names of a first column that is not the label, as in Kaggle's unlabelled test file."""


class ColumnSelection(NamedTuple):
    required: Sequence[str]
    optional: Sequence[str] | None = ()
    """None selects all other columns, under their names in the header."""
    label: str | None = None
    """The name of the label column, if it is among `required`."""
    orders: Sequence[Sequence[str]] = ()
    """The possible column orders of a text file with no header."""
    encoding: str = "utf-8"
    headerless_requirement: str = "columns.order"
    """Completes the error message "a file with no header needs ..."."""
    dialect: Dialect = Dialect()
    numeric: Sequence[str] | None = None
    """The columns that determine the decimal separator. None selects all."""
    hints: Mapping[str, str] = MappingProxyType({})
    """Advice to add to the error for a missing column, by its name."""

    def rename_by_position(self, header: Sequence[str]) -> Sequence[str]:
        """Return Criteo's names for a header of other names, if `orders` are Criteo's."""
        order = next((order for order in self.orders if len(order) == len(header)), ())
        if tuple(order[-len(CRITEO.features) :]) != CRITEO.features:
            return header
        names = list(map(normalize_column_name, header))
        if set(map(normalize_column_name, self.required)) <= set(names):
            return header
        if order[0] == self.label and names[0] in map(normalize_column_name, ROW_ID_NAMES):
            return header
        # A known name in another position means another table, unless names count from I0 and C0.
        shift = int("i0" in names or "c0" in names)
        indices = {normalize_column_name(name): index for index, name in enumerate(order)}
        is_numbered = names in ([f"c{i + first}" for i in range(len(names))] for first in (0, 1))
        is_aligned = all(
            index - indices.get(name, index) in (0, shift) for index, name in enumerate(names)
        )
        return order if is_numbered or is_aligned else header

    def match_header(self, header: Sequence[str], source: str) -> dict[str, int]:
        """Return the index in `header` of each selected column that it contains.

        Raise InputError, with `source` as the file name, if a required column is absent.
        """
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{source}: has {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
        header = [
            name.strip() or get_default_column_name(index) for index, name in enumerate(header)
        ]
        indices_by_name: dict[str, list[int]] = {}
        for index, name in enumerate(header):
            indices_by_name.setdefault(normalize_column_name(name), []).append(index)
        column_indices: dict[str, int] = {}
        for name in (*self.required, *(header if self.optional is None else self.optional)):
            matches = indices_by_name.get(normalize_column_name(name), [])
            if len(matches) > 1:
                raise InputError(f"{source}: the header repeats the column {name}")
            if matches:
                # When all columns are selected, `header` repeats the required ones.
                if self.optional is not None or matches[0] not in column_indices.values():
                    column_indices[name] = matches[0]
            elif name in self.required:
                cause = "there is no label: " if name == self.label else ""
                hint = f"; {self.hints[name]}" if name in self.hints else ""
                raise InputError(
                    f"{source}: {cause}the header has no column {name} "
                    f"(it has {_summarize_names(header)}){hint}"
                )
        return column_indices


def _summarize_names(header: Sequence[str]) -> str:
    names = [" ".join(name.split())[:30] for name in header[:MAX_LISTED_NAMES]]
    return ", ".join(names + ["..."] * (len(header) > MAX_LISTED_NAMES)) or "none"


def get_default_column_name(index: int) -> str:
    """Return the name for the unnamed column at `index`."""
    return f"column_{index + 1}"
