"""Find, without a loop over lines, the records that Arrow splits as `RecordParser` would."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.io.quoting import MIN_ROW_FRACTION
from ctrflow.data.io.streams import MAX_RECORD_BYTES

type Indices = NDArray[np.int64]
type Bitmap = NDArray[np.uint64]
"""A bit for each byte of the data, 64 to a word, from the least significant."""


def find_line_offsets(data: bytes) -> Indices:
    """Return 0 and the offset after each LF, CRLF or CR."""
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in data:
        is_end |= (codes == ord("\r")) & ~np.append(is_end[1:], False)
    return np.append(0, np.flatnonzero(is_end) + 1)


def find_irregular_lines(
    data: bytes, offsets: Indices, delimiter: bytes, width: int | None
) -> tuple[Indices, Indices]:
    """Return the indices of the lines that need `RecordParser`, and each line's record length.

    The length is the line count of the regular record that starts at the line, 0 inside such a
    record, and 1 for any other line. A regular record has several lines only if `width` is given,
    and too few of its lines have `width` fields for them to be rows.
    """
    line_counts, pattern = np.ones(len(offsets) - 1, np.int64), _build_line_pattern(delimiter)
    quotes, delimiters = _find_bytes(data, b'"'), _find_bytes(data, delimiter)
    separators = delimiters | _find_bytes(data, b"\n") | _find_bytes(data, b"\r")
    if width is None or delimiter == b" " or not _follows_rfc_4180(quotes, separators):
        return np.flatnonzero(~_match_slices(data, offsets, pattern)), line_counts
    # A record ends at each line break that follows an even number of quotes.
    bounds = np.flatnonzero(_count_before(quotes, offsets) % 2 == 0)

    def count_per_record(is_counted: NDArray[np.bool_]) -> Indices:
        return np.diff(np.append(0, is_counted.cumsum())[bounds])

    sizes = np.diff(bounds)
    is_regular = sizes == 1
    if not is_regular.all():
        delimiter_counts = np.diff(_count_before(delimiters, offsets))
        possible_rows = count_per_record(delimiter_counts >= width - 1)
        non_empty_lines = count_per_record(_match_slices(data, offsets, rb"[^\s\v]"))
        is_short = np.diff(offsets[bounds]) <= MAX_RECORD_BYTES
        is_regular |= is_short & (possible_rows <= MIN_ROW_FRACTION * non_empty_lines)
        line_counts[np.flatnonzero(is_regular.repeat(sizes))] = 0
        line_counts[bounds[:-1][is_regular]] = sizes[is_regular]
    is_remainder_regular = _match_slices(data, offsets[bounds[-1] :], pattern)
    return np.flatnonzero(~np.append(is_regular.repeat(sizes), is_remainder_regular)), line_counts


def _build_line_pattern(delimiter: bytes) -> bytes:
    """Return an RE2 pattern for a line in which only quoted fields start with a quote."""
    separator = rb"\x%02x" % ord(delimiter)
    padding = b"" if delimiter == b" " else b" *"
    plain = rb'%s(?:[^" \r\n%s][^\r\n%s]*?)?' % (padding, separator, separator)
    field = rb'(?:"(?:[^"]|"")*"|%s)' % plain
    return rb"\A%s(?:%s%s)*[\r\n]*\z" % (field, separator, field)


def _match_slices(data: bytes, offsets: Indices, pattern: bytes) -> NDArray[np.bool_]:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    slices = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    return np.asarray(pc.match_substring_regex(slices, pattern))


def _find_bytes(data: bytes, character: bytes) -> Bitmap:
    bits = np.packbits(np.frombuffer(data, np.uint8) == ord(character), bitorder="little")
    return np.pad(bits, (0, 8 - len(bits) % 8)).view("<u8")


def _count_before(bitmap: Bitmap, offsets: Indices) -> Indices:
    """Count the set bits before each of `offsets`."""
    totals = np.append(0, np.bitwise_count(bitmap).cumsum(dtype=np.int64))
    masks = (1 << (offsets % 64).astype(np.uint64)) - 1
    counts: Indices = totals[offsets // 64] + np.bitwise_count(bitmap[offsets // 64] & masks)
    return counts


def _follows_rfc_4180(quotes: Bitmap, separators: Bitmap) -> bool:
    """Whether each opening quote follows, and each closing one precedes, a separator or a quote."""
    is_quoted = quotes.copy()  # Becomes the parity of the quotes up to and including each byte.
    for shift in (1, 2, 4, 8, 16, 32):
        is_quoted ^= is_quoted << shift
    is_quoted[1:] ^= -(np.bitwise_xor.accumulate(is_quoted >> 63)[:-1])
    allowed = np.pad(separators | quotes, 1, constant_values=np.uint64(1 << 63))
    follows_allowed = allowed[1:-1] << 1 | allowed[:-2] >> 63
    precedes_allowed = allowed[1:-1] >> 1 | allowed[2:] << 63
    return not (quotes & ~(is_quoted & follows_allowed | ~is_quoted & precedes_allowed)).any()
