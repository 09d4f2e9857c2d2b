"""Stream a delimited text file as raw batches.

Arrow parses each chunk. Lines with quotes that it would misread are first rewritten as RFC 4180.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from ctrflow.concurrency import map_in_threads
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.csv_dialect import DELIMITERS, DOUBLE_COLON, Layout, find_layout
from ctrflow.data.io.decimal_separators import (
    choose_decimal_separators,
    find_decimal_separators,
    has_ambiguous_numbers,
    has_grouped_integers,
)
from ctrflow.data.io.quoting import (
    AmbiguousQuoteError,
    IncompleteRecordError,
    RecordParser,
    Span,
    split_first_line,
)
from ctrflow.data.io.raw_batch import BATCH_WORKING_BYTES, RawBatch
from ctrflow.data.io.regular_records import find_irregular_lines, find_line_offsets
from ctrflow.data.io.streams import (
    LineTooLongError,
    create_line_length_error,
    explain_read_errors,
    read_line_chunks,
)
from ctrflow.data.io.text_blocks import Block, create_raw_batches
from ctrflow.data.io.total_rows import is_total_candidate
from ctrflow.errors import InputError
from ctrflow.resource_limits import count_threads

BLOCK_BYTES = 4 << 20


def read_delimited(path: Path, selection: ColumnSelection) -> Iterator[RawBatch]:
    """Empty rows are skipped. Any other invalid row raises an InputError with its line number."""
    layout = find_layout(path, selection)

    def read_file() -> Iterator[RawBatch]:
        return create_raw_batches(
            str(path), BlockReader(path, layout, selection).read_blocks(), layout, "line"
        )

    # The first batch with an unambiguous number determines the file's decimal separator.
    separators: set[str] = set()
    is_decided = may_group = False
    for batch in read_file():
        if not is_decided:
            separators = find_decimal_separators(batch.columns, selection)
            is_decided = bool(separators) or has_ambiguous_numbers(batch.columns, selection)
            if is_decided and not separators:
                evidence = (
                    find_decimal_separators(later_batch.columns, selection)
                    for later_batch in read_file()
                )
                separators = next(filter(None, evidence), set())
                may_group = has_grouped_integers(batch.columns, selection)
        yield replace(
            batch,
            decimal_separators=choose_decimal_separators(
                separators, selection, layout.delimiter, may_group
            ),
        )


class BlockReader:
    """One pass over the data rows of a file."""

    def __init__(
        self, path: Path, layout: Layout, selection: ColumnSelection, is_scanning: bool = False
    ) -> None:
        """With `is_scanning`, the pass only looks for a cell that is certain to span lines."""
        self.path, self.layout, self.selection, self.is_scanning = (
            path,
            layout,
            selection,
            is_scanning,
        )
        self.delimiter, self.width = DELIMITERS[layout.delimiter], len(layout.header)
        self.line_number = layout.skipped_lines + 1
        self.has_multiline_cell = False
        self.parser = RecordParser(
            self.delimiter,
            self.width,
            layout.numeric_columns,
            is_scanning or selection.dialect.multiline,
            cache(self._scan_for_multiline_cells),
        )

    def read_blocks(self) -> Iterator[Block]:
        pending, header_lines = b"", self.layout.skipped_lines
        with explain_read_errors(self.path):
            try:
                for chunk, batch in self._read_chunks():
                    if batch is not None and not (pending or header_lines):
                        if block := self._assign_line_numbers(batch, np.ones(len(batch), np.int64)):
                            yield block
                        continue
                    start = 0
                    while header_lines and start < len(chunk):
                        start, header_lines = split_first_line(chunk, start)[1], header_lines - 1
                    data = pending + chunk[start:]
                    if self.delimiter == DOUBLE_COLON:
                        data = data.replace(b"::", DOUBLE_COLON)
                    block, pending = self._parse_chunk(data, is_final=False)
                    if block:
                        yield block
            except LineTooLongError:
                raise create_line_length_error(self.path, self.line_number) from None
            if block := self._parse_chunk(pending, is_final=True)[0]:
                yield block

    def _read_chunks(self) -> Iterator[tuple[bytes, pa.RecordBatch | None]]:
        """Yield each chunk, and its rows if it is valid and has no quotes.

        Threads parse ahead from the second chunk, because validating a file reads only the first.
        """

        def parse_plain_chunk(chunk: bytes) -> tuple[bytes, pa.RecordBatch | None]:
            with suppress(pa.ArrowInvalid, UnicodeError):
                if b'"' not in chunk and self.delimiter != DOUBLE_COLON:
                    return chunk, self._parse_rfc_records(chunk)
            return chunk, None

        chunks = read_line_chunks(self.path, self.selection.encoding, BLOCK_BYTES)
        for chunk in islice(chunks, 1):
            yield chunk, None
        yield from map_in_threads(parse_plain_chunk, chunks, count_threads(BATCH_WORKING_BYTES))

    def _scan_for_multiline_cells(self) -> bool:
        scanner = BlockReader(self.path, self.layout, self.selection, is_scanning=True)
        return any(scanner.has_multiline_cell for _ in scanner.read_blocks())

    def _parse_chunk(self, data: bytes, is_final: bool) -> tuple[Block | None, bytes]:
        """Return the complete records of `data`, and the rest of it."""
        try:
            if b'"' not in data:
                batch = self._parse_rfc_records(data)
                return self._assign_line_numbers(batch, np.ones(len(batch), np.int64)), b""
            return self._rewrite_and_parse(data, is_final, check_every_line=False)
        except pa.ArrowInvalid:  # A line has another number of fields.
            return self._rewrite_and_parse(data, is_final, check_every_line=True)

    def _rewrite_and_parse(
        self, data: bytes, is_final: bool, check_every_line: bool
    ) -> tuple[Block | None, bytes]:
        offsets = find_line_offsets(data)
        # For each line, the line count of the record that starts there, or 0 inside a record.
        line_counts = np.ones(len(offsets) - 1, np.int64)
        indices = np.arange(len(line_counts))
        if not check_every_line:
            width = None if self.parser.multiline is False else self.width
            indices, line_counts = find_irregular_lines(data, offsets, self.delimiter, width)
        has_multiline_cell = bool((line_counts > 1).any())
        pieces, position, end = [], 0, len(data)
        for index, start in zip(indices.tolist(), offsets[indices].tolist(), strict=True):
            if start < position:
                continue
            try:
                text, record_end, count = self._rewrite_record(data, start, index, is_final)
            except IncompleteRecordError:
                end, line_counts = start, line_counts[:index]
                break
            except InputError:
                if not check_every_line:  # An earlier line may be invalid too.
                    return self._rewrite_and_parse(data, is_final, check_every_line=True)
                raise
            if not line_counts[index : index + count + 1].all():  # It overlaps a regular record.
                return self._rewrite_and_parse(data, is_final, check_every_line=True)
            pieces += [data[position:start], text]
            position = record_end
            if count > 1:
                line_counts[index : index + count] = [count] + [0] * (count - 1)
        batch = self._parse_rfc_records(b"".join([*pieces, data[position:end]]))
        self.has_multiline_cell |= has_multiline_cell
        if self.delimiter == DOUBLE_COLON:
            columns = [pc.replace_substring(column, DOUBLE_COLON, "::") for column in batch.columns]
            batch = pa.record_batch(columns, batch.schema.names)
        return self._assign_line_numbers(batch, line_counts[line_counts > 0]), data[end:]

    def _rewrite_record(
        self, data: bytes, start: int, line_index: int, is_final: bool
    ) -> tuple[bytes, int, int]:
        """Return the record at `start` as RFC 4180, its end offset and its number of lines."""
        line_number = self.line_number + line_index
        try:
            fields, end, line_count = self.parser.parse_record(data, start, is_final)
        except AmbiguousQuoteError as error:
            raise InputError(
                f"{self.path}, line {line_number}: a quote opens here and closes on line "
                f"{line_number + error.line_count - 1}, but each of these lines is also a valid "
                "row; escape the quotes, or set columns.multiline to true (one cell) or "
                "false (separate rows)"
            ) from None
        if self.is_scanning and line_count > 1:
            self.has_multiline_cell |= self.parser.classify_span(data[start:end]) is Span.CELL
        if len(fields) != self.width:
            if any(map(bytes.strip, fields)) and not self._is_trailing_total(
                fields, data, end, is_final
            ):
                counts = f"expected {self.width} fields, found {len(fields)}"
                hint = "; check its quotes" if b'"' in data[start:end] else ""
                raise InputError(f"{self.path}, line {line_number}: {counts}{hint}")
            fields = [b""] * self.width
        separator = b'"%s"' % self.delimiter
        text = separator.join([field.replace(b'"', b'""') for field in fields])
        return b'"%s"\n' % text, end, line_count

    def _is_trailing_total(
        self, fields: list[bytes], data: bytes, end: int, is_final: bool
    ) -> bool:
        """Whether a record with another number of fields is a total at the end of the file."""
        cells = [field.decode(errors="replace") for field in fields]
        if not is_total_candidate(cells) or data[end:].strip(b" \t\r\n" + self.delimiter):
            return False
        if not is_final:
            raise IncompleteRecordError
        return True

    def _parse_rfc_records(self, data: bytes) -> pa.RecordBatch:
        schema = pa.schema({str(index): pa.string() for index in range(self.width)})
        if not data:
            return pa.RecordBatch.from_pylist([], schema)
        if not data.isascii():
            data.decode()  # Validates UTF-8 several times as fast as Arrow does, cell by cell.
        # Arrow gets a copy: a thread that frees a Python object during exit aborts the process.
        buffer = pa.allocate_buffer(len(data))
        pa.FixedSizeBufferWriter(buffer).write(data)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(
                column_names=schema.names, block_size=len(data) + 1, use_threads=False
            ),
            # One block needs no `newlines_in_values`, which only adds a pass to find block ends.
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter.decode(),
                quote_char=b'"' in data and '"',  # The parser is faster without one.
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
        return table.combine_chunks().to_batches()[0]

    def _assign_line_numbers(
        self, batch: pa.RecordBatch, line_counts: NDArray[np.int64]
    ) -> Block | None:
        if len(batch) != len(line_counts):
            raise AssertionError(f"parsed {len(batch)} rows from {len(line_counts)} records")
        line_numbers = self.line_number + line_counts.cumsum() - line_counts
        self.line_number += int(line_counts.sum())
        return Block(batch, line_numbers) if len(batch) else None
