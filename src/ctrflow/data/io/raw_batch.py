"""A batch of unparsed rows, and its conversion to numbers, categories and lists."""

import string
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.io.cell_counts import PLACEHOLDER, TRUNCATED, CellCounts
from ctrflow.data.io.list_parser import expand_list_literals, get_row_indices, keep_last_values
from ctrflow.data.io.number_parser import (
    DECIMAL_POINT,
    DecimalSeparators,
    find_ambiguous_numbers,
    find_characters,
    find_first_invalid_number,
    find_placeholders,
    may_contain,
    null_if_empty,
    parse_numbers,
    parse_sentinels,
    strip_symbols,
)
from ctrflow.errors import InputError

CELLS_PER_BATCH = 1 << 20
BATCH_WORKING_BYTES = 128 * CELLS_PER_BATCH
"""An upper estimate of the memory of a thread that parses or converts a batch."""
MAX_CONCATENATED_CELLS = 1 << 16
"""More would leave the CPU cache between kernels."""
MAX_VALUES_PER_CELL = 100
CAPITALIZED_BOOLEANS = pa.array(["True", "TRUE", "False", "FALSE"])


class AmbiguousNumberError(InputError):
    """A separator in a number may be decimal or may group thousands."""


def get_batch_size(column_count: int) -> int:
    """Return the number of rows per batch for a typed table with `column_count` columns."""
    return CELLS_PER_BATCH // max(column_count, 1)


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of a table, as text or in the source's types.

    A conversion error names the source, row and column of the first invalid cell. Methods that
    take several `names` concatenate short columns and run each kernel once, which keeps the
    latency of a single row low.
    """

    source: str
    columns: Mapping[str, pa.Array]
    row_numbers: NDArray[np.int64]
    """Each row's number in its source, from 1."""
    row_unit: str = "row"
    """What `row_numbers` count, such as "line" or "record"."""
    decimal_separators: DecimalSeparators = field(default_factory=lambda: DECIMAL_POINT)
    skipped_row_count: int = 0
    """The number of empty rows, repeated headers and total rows that the reader skipped."""
    source_names: Mapping[str, str] = field(default_factory=dict)
    """Each column's name in the source's header."""
    cell_counts: CellCounts = field(default_factory=dict)
    """Updated by `read_numbers` and `read_lists`."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def filter_rows(self, mask: pa.BooleanArray) -> Self:
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[np.asarray(mask)])

    def slice_rows(self, rows: slice) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows], cell_counts={})

    def read_numbers(
        self, names: Sequence[str], missing_values: Sequence[str] = ()
    ) -> list[pa.Array]:
        """Return float32 arrays. Empty cells, placeholders and `missing_values` are null."""
        typed_names = [name for name in names if _is_numeric_type(self.columns[name].type)]
        text_names = [name for name in names if name not in typed_names]
        arrays: dict[str, pa.Array] = {}
        for group in self._group_columns(typed_names):
            arrays |= self._split_columns(group, self._cast_numbers(group, missing_values))
        for group in self._group_columns(text_names):
            arrays |= self._split_columns(group, self._parse_numbers(group, missing_values))
        return [arrays[name] for name in names]

    def read_categories(self, names: Sequence[str]) -> list[pa.Array]:
        """Return string arrays without surrounding whitespace. Empty cells are null."""
        arrays: dict[str, pa.Array] = {}
        for group in self._group_columns(names):
            arrays |= self._split_columns(group, _canonicalize_text(self._concatenate_text(group)))
        return list(arrays.values())

    def read_ids(self, name: str) -> pa.Array:
        """Return an optional id column as text, or nulls if it is absent or cannot be text."""
        if name in self.columns:
            with suppress(InputError):
                return self.read_categories([name])[0]
        return pa.nulls(len(self), pa.string())

    def read_multiline_text(self, name: str) -> pa.Array:
        """Return free text without surrounding whitespace. Empty cells are null."""
        return null_if_empty(self._concatenate_text([name]))

    def read_lists(
        self,
        name: str,
        separator: str,
        max_count: int = MAX_VALUES_PER_CELL,
        truncate: bool = True,
        verbatim_lists: bool = False,
    ) -> pa.Array:
        """Return lists of non-empty categories, from lists or from text with `separator`.

        A longer cell keeps its last `max_count` values, or without `truncate` is rejected.
        `verbatim_lists` disables splitting the items of a list and parsing list literals.
        """
        column = self.columns[name]
        is_list = pa.types.is_nested(column.type) and not pa.types.is_struct(column.type)
        if is_list:
            column = column.cast(pa.list_(column.type.value_type))
            values, row_indices = self.read_text(name, column.flatten()), get_row_indices(column)
        else:
            values, row_indices = self.read_text(name), np.arange(len(self))
        if not verbatim_lists:
            values = expand_list_literals(values, separator)
        # In a batch that mixes lists and text, each text arrives as a list of one item.
        if not is_list or (not verbatim_lists and may_contain(values, separator)):
            lists = pc.split_pattern(values, separator)
            values, row_indices = lists.flatten(), row_indices[get_row_indices(lists)]
        values = _canonicalize_text(pc.ascii_trim_whitespace(values))
        lengths = np.bincount(row_indices[np.asarray(values.is_valid())], minlength=len(self))
        is_too_long = pa.array(lengths > max_count)
        if not truncate:
            self.reject_any([name], is_too_long, f"has more than {max_count:,} values")
        self._record_count(TRUNCATED, name, is_too_long.true_count)
        return keep_last_values(values.drop_null(), lengths, max_count)

    def read_text(self, name: str, column: pa.Array | None = None) -> pa.Array:
        """Return the column `name` as strings. `column` replaces its values, such as list items."""
        column = self.columns[name] if column is None else column
        if column.type == pa.string():
            return column
        if pa.types.is_dictionary(column.type):
            return self.read_text(name, column.dictionary_decode())
        if pa.types.is_floating(column.type):
            return self._format_floats(name, column)
        try:
            return column.cast(pa.string())
        except pa.ArrowException as error:
            hint = "; lists go under columns.multi_valued" if pa.types.is_list(column.type) else ""
            raise InputError(
                f"{self.source}, column {name}: cannot read {column.type} as text{hint}"
            ) from error

    def format_values(self, names: Sequence[str], row_indices: NDArray[np.intp]) -> list[str]:
        """Return the distinct values of the columns `names` at `row_indices`, each quoted."""
        columns = (self.columns[name].take(row_indices).to_pylist() for name in names)
        texts = (
            "/".join("" if value is None else str(value) for value in values)
            for values in zip(*columns, strict=True)
        )
        return list(dict.fromkeys(repr(text[:40]) for text in texts))

    def reject_any(self, names: Sequence[str], is_invalid: pa.BooleanArray, problem: str) -> None:
        """Call `reject_cell` for the first true element of `is_invalid`, if there is one."""
        if is_invalid.true_count:
            self.reject_cell(names, pc.index(is_invalid, True).as_py(), problem)

    def reject_cell(
        self,
        names: Sequence[str],
        index: int,
        problem: str,
        error_type: type[InputError] = InputError,
    ) -> NoReturn:
        """Raise `error_type` for the cell at `index` of the concatenated columns `names`."""
        column_index, row_index = divmod(index, len(self))
        name = names[column_index]
        value = self.columns[name][row_index].as_py()
        excerpt = "" if value is None else str(value).strip()[:40]
        row = f"{self.row_unit} {self.row_numbers[row_index]}"
        raise error_type(f"{self.source}, {row}, column {name}: {excerpt!r} {problem}")

    def _format_floats(self, name: str, column: pa.Array) -> pa.Array:
        """Format integral floats as integers, because pandas stores ids with nulls as floats."""
        values = column.to_numpy(zero_copy_only=False)
        significand_bits = np.finfo(values.dtype).nmant + 1
        is_inexact = np.abs(values) > 2.0**significand_bits
        if is_inexact.any():
            raise InputError(
                f"{self.source}, column {name}: the float {values[is_inexact][0]} exceeds "
                f"2^{significand_bits}, so it may have lost digits and cannot be a category; "
                "store the column as text or integers"
            )
        integer_texts = pa.array(np.nan_to_num(values).astype(np.int64)).cast(pa.string())
        float_texts = pa.array(values, from_pandas=True).cast(pa.string())
        return pc.if_else(values == np.trunc(values), integer_texts, float_texts)

    def _cast_numbers(self, names: Sequence[str], missing_values: Sequence[str]) -> pa.Array:
        """Return the concatenated columns `names`, which have numeric types, as float32."""
        arrays = [self.columns[name].cast(pa.float32(), safe=False) for name in names]
        values = pa.concat_arrays(arrays)
        if missing_values:
            sentinels = pa.array([*parse_sentinels(missing_values)], pa.float32())
            values = self._mask_placeholders(names, values, pc.is_in(values, sentinels))
        self.reject_any(names, pc.is_inf(values), "is not a finite number")
        return pc.if_else(pc.is_nan(values), None, values)

    def _parse_numbers(self, names: Sequence[str], missing_values: Sequence[str]) -> pa.Array:
        """Parse the concatenated columns `names`. Each attempt is slower than the previous one."""
        text = self._concatenate_text(names)
        # Most placeholders contain an N, and a failed parse is slow.
        may_be_plain = not (missing_values or may_contain(text, "nN"))
        if may_be_plain and (values := self._parse_plain_numbers(names, text)) is not None:
            return values
        text = self._mask_placeholders(names, text, find_placeholders(text, missing_values))
        if (values := self._parse_plain_numbers(names, text)) is not None:
            return values
        text = strip_symbols(text, self.decimal_separators)
        if (values := self._parse_plain_numbers(names, text)) is not None:
            return values
        index = find_first_invalid_number(text, self.decimal_separators)
        self.reject_cell(names, index, "is not a finite number such as 1234 or 0.5")

    def _parse_plain_numbers(self, names: Sequence[str], text: pa.Array) -> pa.Array | None:
        is_ambiguous = find_ambiguous_numbers(text, self.decimal_separators)
        if is_ambiguous is not None and is_ambiguous.true_count:
            problem = "is ambiguous: the separator may be decimal or group thousands"
            index = pc.index(is_ambiguous, True).as_py()
            self.reject_cell(names, index, f"{problem}; set columns.decimal", AmbiguousNumberError)
        return parse_numbers(text, self.decimal_separators)

    def _mask_placeholders(
        self, names: Sequence[str], concatenated: pa.Array, mask: pa.BooleanArray
    ) -> pa.Array:
        if not mask.true_count:
            return concatenated
        for name, column_mask in self._split_columns(names, mask).items():
            self._record_count(PLACEHOLDER, name, column_mask.true_count)
        return pc.if_else(mask, None, concatenated)

    def _record_count(self, category: str, name: str, count: int) -> None:
        if count:
            self.cell_counts.setdefault(category, {})[name] = count

    def _group_columns(self, names: Sequence[str]) -> Iterable[Sequence[str]]:
        return batched(names, max(MAX_CONCATENATED_CELLS // max(len(self), 1), 1))

    def _concatenate_text(self, names: Sequence[str]) -> pa.Array:
        text = pa.concat_arrays([self.read_text(name) for name in names])
        return pc.ascii_trim_whitespace(text) if may_contain(text, string.whitespace) else text

    def _split_columns(self, names: Sequence[str], concatenated: pa.Array) -> dict[str, pa.Array]:
        row_count = len(self)
        return {
            name: concatenated.slice(index * row_count, row_count)
            for index, name in enumerate(names)
        }


def _is_numeric_type(dtype: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)
    )


def _canonicalize_text(text: pa.Array) -> pa.Array:
    """Undo the type conversions of exporting tools: 17850.0 becomes 17850, True becomes true."""
    characters = find_characters(text, ".,TF")
    if characters & set(".,"):
        text = pc.replace_substring_regex(text, r"^(-?\d+)[.,]0$", r"\1")
    if characters & set("TF"):
        text = pc.if_else(pc.is_in(text, CAPITALIZED_BOOLEANS), pc.ascii_lower(text), text)
    return null_if_empty(text)
