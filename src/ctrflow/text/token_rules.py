"""Rules that split whitespace-free chunks of text into tokens.

Saved models store tokens or their hashes, so the output of a rule must never change.
"""

import re
import unicodedata
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

type TokenRule = Callable[[pa.Array], pa.ListArray]
"""Maps an array of chunks to an array with each chunk's list of tokens."""

UNSPACED_WORD_CHARACTER = r"([\p{Han}\p{Hiragana}\p{Katakana}])"
"""In RE2 syntax. These scripts are written without spaces, so each character is one word."""

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Kana, Han and Hangul. Each of these characters is one term."""
_WORD = rf"[^\W_{_UNSPACED}]"
_QUALIFIER = "(?i:based|powered|native|specific|related|heavy|develop|engineer|programm)"
"""After a hyphen, these leave the preceding letter's meaning unchanged: R-based."""
_PARTICLE = r"(?i:(?:to|getter|getting|live|ahead|between|forward|kart|cart|slow|go)s?\b)"
"""After a hyphen, these make Go a verb: Go-getter."""
TERM_PATTERN = rf"""(?<![\w.])\.[^\W\d_{_UNSPACED}]{{2,}}   # .NET
    | {_WORD}[-&](?!{_QUALIFIER}){_WORD}+        # R&D and C-level, which name neither R nor C
    | (?i:go)-(?={_PARTICLE})                    # The verb keeps its hyphen: Go-getter,
    | (?i:(?:(?<=\bno)|(?<=-the)|(?<=\bto))-go\b)  # No-Go and On-the-Go
    | {_WORD}+(?:\+\+|\#|\+(?!\w))?              # C++, C# and A+
    | °[CF]\b                                    # A unit, which does not name C
    | [^\s_-]                                    # A hyphen only separates.
    """
TRADEMARK = re.compile(r"[™®©℠]\ufe0f?|ᵀᴹ|(?<=\w)\((?:R|TM|tm)\)")
"""Removed before NFKC, which would turn Java™ into JavaTM."""
INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"))
HYPHENS = dict.fromkeys(map(ord, "\u2010\u2011"), "-")
TRANSLATIONS = INVISIBLE | HYPHENS


def extract_words(chunks: pa.Array, include_digits: bool) -> pa.ListArray:
    """Return the lower-case runs of letters. All other characters are separators."""
    normalized = pc.utf8_lower(pc.utf8_normalize(chunks, "NFKC"))
    spaced = pc.replace_substring_regex(normalized, UNSPACED_WORD_CHARACTER, r" \1 ")
    separator = r"[^\pL\pM0-9]+" if include_digits else r"[^\pL\pM]+"
    fragments = pc.split_pattern_regex(spaced, separator)
    # A separator at either end of a chunk yields an empty fragment.
    is_word = pc.not_equal(fragments.flatten(), "")
    word_counts = pc.cumulative_sum(is_word.cast(pa.int32()))
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), word_counts]).take(fragments.offsets)
    return pa.ListArray.from_arrays(offsets, fragments.flatten().filter(is_word))


def extract_terms(chunks: pa.Array) -> pa.ListArray:
    """Return words and punctuation in their original case. C++, C# and .NET are single tokens."""
    pattern = re.compile(TERM_PATTERN, re.VERBOSE)  # Slow to compile, so not done on import.
    terms = [pattern.findall(_normalize_chunk(chunk)) for chunk in chunks.to_pylist()]
    return pa.array(terms, pa.list_(pa.string()))


def _normalize_chunk(chunk: str) -> str:
    if chunk.isascii() and chunk.isalnum():
        return chunk
    return unicodedata.normalize("NFKC", TRADEMARK.sub(" ", chunk).translate(TRANSLATIONS))
