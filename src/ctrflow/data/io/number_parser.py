"""Parse formatted numbers such as 1234.5, 1234,5, 1,234.5, 1.234,5, $1,234.50 or 12%."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.data.io.missing_values import MISSING_IDS

DecimalSeparators = Mapping[str, bool]
"""Whether "." and "," are decimal separators in a file. A key is absent if that is unknown."""
DECIMAL_POINT: DecimalSeparators = {".": True}
SPREADSHEET_ERRORS = ("#value!", "#div/0!", "#ref!", "#num!", "#null!", "#name?")
PLACEHOLDERS = pa.array(
    [
        *MISSING_IDS.to_pylist(),
        *SPREADSHEET_ERRORS,
        *("n.a.", "unknown", "missing", ".", "---", "\N{EN DASH}", "\N{EM DASH}"),
    ]
)
"""Texts that stand for a missing number, in lower case."""
CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|KRW|SEK|PLN|kr|zł|원|円)"
FULLWIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
SPACE = r"[ \x{a0}\x{202f}]"
DIGIT_GROUP_SEPARATOR = r"[ \x{a0}\x{202f}'\x{2019}]"
OTHER_SEPARATOR = {".": ",", ",": "."}


def _build_ambiguous_pattern(separator: str) -> str:
    """Matches numbers such as 1,382, in which `separator` may be decimal or group thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}[{separator}]\d{{3}}$"


def _build_grouped_pattern(separator: str) -> str:
    """Matches numbers such as 1,382.5, in which `separator` groups thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}([{separator}]\d{{3}})+([{OTHER_SEPARATOR[separator]}]\d+)?$"


def find_ambiguous_numbers(
    text: pa.Array, decimal_separators: DecimalSeparators
) -> pa.Array | None:
    """Return a mask of the cells, such as 1,382, with two interpretations, or None if none can."""
    unknown = "".join(
        separator
        for separator in OTHER_SEPARATOR
        if separator not in decimal_separators and may_contain(text, separator)
    )
    return pc.match_substring_regex(text, _build_ambiguous_pattern(unknown)) if unknown else None


def parse_numbers(text: pa.Array, decimal_separators: DecimalSeparators) -> pa.Array | None:
    """Return float32 with null for empty cells, or None if another cell is not a finite number."""
    text = null_if_empty(text)
    if not may_contain(text, ".,xX"):  # Integers parse faster, but Arrow's include hexadecimal.
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.int64()).cast(pa.float32(), safe=False)
    if may_contain(text, ",") or (not decimal_separators.get(".") and may_contain(text, ".")):
        for separator in OTHER_SEPARATOR:
            is_grouped = pc.match_substring_regex(text, _build_grouped_pattern(separator))
            if decimal_separators.get(separator):
                is_grouped = pc.and_not(
                    is_grouped, pc.match_substring_regex(text, _build_ambiguous_pattern(separator))
                )
            text = pc.if_else(is_grouped, pc.replace_substring(text, separator, ""), text)
        text = pc.replace_substring(text, ",", ".")
    try:
        numbers = text.cast(pa.float32())
    except pa.ArrowInvalid:
        return None
    return numbers if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None


def find_first_invalid_number(text: pa.Array, decimal_separators: DecimalSeparators) -> int:
    """Return the index of the first cell that `parse_numbers` rejects, by bisection."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        is_valid = parse_numbers(text[low:middle], decimal_separators) is not None
        low, high = (middle, high) if is_valid else (low, middle)
    return low


def find_placeholders(text: pa.Array, missing_values: Sequence[str]) -> pa.BooleanArray:
    """Return a mask of the PLACEHOLDERS and `missing_values` in `text`, ignoring ASCII case."""
    additional = pc.ascii_lower(pa.array(missing_values, pa.string()))
    return pc.is_in(pc.ascii_lower(text), pa.concat_arrays([PLACEHOLDERS, additional]))


def parse_sentinels(missing_values: Sequence[str]) -> Iterator[float]:
    """Yield those of `missing_values` that are numbers, such as -999 or inf."""
    for text in missing_values:
        with suppress(ValueError):
            yield float(text)


def strip_symbols(text: pa.Array, decimal_separators: DecimalSeparators) -> pa.Array:
    """Remove currency and percent signs, and spaces between digit groups. (5) and 5- are -5."""
    replacements = [
        (r"\x{2212}", "-"),
        (rf"^{SPACE}+|{SPACE}+$", ""),
        (rf"^([-+(]?){CURRENCY}{SPACE}*([-+(]?[.,]?\d)", r"\1\2"),
        (rf"(\d){SPACE}*(?:{CURRENCY}|%)(\)?)$", r"\1\2"),
        (r"^\((\d[^()]*)\)$|^(\d[^-]*)-$", r"-\1\2"),
    ]
    if not decimal_separators.get(","):  # These currencies have no three-digit decimals.
        replacements.insert(2, (r"^([-+(]?[$£¥₩₹] ?-?[1-9]\d{0,2}),(\d{3}\)?)$", r"\1\2"))
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary
    if pc.match_substring_regex(distinct, r"[\x{ff01}-\x{ff5e}]").true_count:
        distinct = pa.array([value.translate(FULLWIDTH_TO_ASCII) for value in distinct.to_pylist()])
    for pattern, replacement in replacements:
        distinct = pc.replace_substring_regex(distinct, pattern, replacement)
    grouped_pattern = rf"^[+-]?\d{{1,3}}({DIGIT_GROUP_SEPARATOR}\d{{3}})+([.,]\d+)?$"
    ungrouped = pc.replace_substring_regex(distinct, DIGIT_GROUP_SEPARATOR, "")
    distinct = pc.if_else(pc.match_substring_regex(distinct, grouped_pattern), ungrouped, distinct)
    return distinct.take(encoded.indices)


def null_if_empty(text: pa.Array) -> pa.Array:
    validity, offset_buffer, content = text.buffers()
    offset_type = np.int64 if text.type == pa.large_string() else np.int32
    offsets = np.frombuffer(offset_buffer, offset_type, text.offset + len(text) + 1)
    if (is_non_empty := offsets[1:] != offsets[:-1]).all():
        return text
    bitmap = np.packbits(is_non_empty, bitorder="little")  # Replacing only this copies no text.
    if validity is not None:
        bitmap &= np.frombuffer(validity, np.uint8, len(bitmap))
    buffers = [pa.py_buffer(bitmap), offset_buffer, content]
    return pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)


def may_contain(text: pa.Array, characters: str) -> bool:
    return bool(find_characters(text, characters))


def find_characters(text: pa.Array, characters: str) -> set[str]:
    """Return those of `characters` that the data buffer contains, which may exceed a slice.

    Scanning the buffer is much faster than running a kernel on each cell.
    """
    data = bytes(text.buffers()[2] or b"")
    return {character for character in characters if character.encode() in data}
