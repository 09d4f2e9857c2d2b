"""Map the variants of one category, such as "US" and " us", or 00501 and 501, to one key."""

import re
import unicodedata
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.config.base import BaseConfig
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.schema import KEY_SEPARATOR
from ctrflow.data.short_strings import get_content
from ctrflow.data.string_index import ABSENT, StringIndex

EXPORTED_NULLS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "(null)", "\\n")
"""What R, spreadsheets and databases write for a missing value, in lower case."""
REGION_CODE = r"^([A-Z]{2,5}|[a-z]{2})$"
"""Among codes such as US or APAC, NA is Namibia or North America."""
BOOLEANS = {"true": "1", "false": "0"}
BOOLEAN_WORDS = BOOLEANS | {"yes": "1", "no": "0", "y": "1", "n": "0", "t": "1", "f": "0"}
"""Booleans only in a field whose other values are placeholders: NO is also Norway, and F female."""
INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
CONVENTIONAL_CASE = r"^\P{Ll}*$|^(\p{Lu}?[^\p{Lu}]*?(\PL|$))*$"
"""Upper case, or words in lower or title case: the possible results of a case conversion."""
CAMEL_CASE = r"\s|^\p{Ll}?(\p{Lu}*\p{Ll}{2,}\p{Lu}?|\p{Lu}{2,}|\PL\pL?)+$"
"""Names such as iPhone, macOS or HomePage, as opposed to random ids such as dQw4w9."""
MIN_RANDOM_IDS = 8
MIN_RANDOM_ID_FRACTION = 0.15
MIN_ID_COUNT = 20
"""A field with this many values, all of which contain a digit, is an id field."""
MAX_INSPECTED_KEYS = 1000
MAX_CASE_SENSITIVE_KEYS = 100
MIN_CHI_SQUARE = 20.0
"""p < 1e-5 at one degree of freedom."""


class NormalizationRule(BaseConfig):
    """How one field's texts become keys. Saved models store it, so its results must not change."""

    case_sensitive: bool = False
    case_sensitive_keys: tuple[str, ...] = ()
    """Case-folded keys whose case variants are distinct values in a field that ignores case."""
    boolean_words: bool = False
    """Whether BOOLEAN_WORDS are 1 and 0."""
    missing_ids: bool = False
    """Whether all of `missing_values.MISSING_IDS` are null."""
    missing_words: tuple[str, ...] = ()
    """The subset of EXPORTED_NULLS that is null."""

    def normalize_texts(self, texts: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Return each text's key. The dictionary of an encoded result may repeat a key."""
        if isinstance(texts, pa.ChunkedArray):
            texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
        if pa.types.is_dictionary(texts.type):
            keys = self.normalize_texts(texts.dictionary)
            return pa.DictionaryArray.from_arrays(texts.indices, keys, safe=False)
        # Each kernel runs only if a scan of the bytes shows that it may change a text.
        content = get_content(texts)
        if KEY_SEPARATOR.encode() in content:
            return self._normalize_parts(texts)
        if not content.isascii():
            texts = _map_non_ascii(texts, _normalize_unicode)
            content = get_content(texts)
        lowered = content.lower()
        if self.missing_ids and (b"n" in lowered or b"-" in content or b"?" in content):
            texts = mask_missing_ids(texts)
        elif b"n" in lowered and any(word.encode() in lowered for word in self.missing_words):
            texts = mask_missing_ids(texts, pa.array(self.missing_words))
        if not self.case_sensitive and (lowered != content or not content.isascii()):
            keys = _fold_case(texts)
            if self.case_sensitive_keys:
                is_sensitive = pc.is_in(keys, pa.array(self.case_sensitive_keys, keys.type))
                keys = pc.if_else(is_sensitive, texts, keys)
            texts = keys
        # A search for one byte is much faster than one for a word.
        has_boolean = any(word[2] in lowered and word in lowered for word in (b"true", b"false"))
        if self.boolean_words or has_boolean:
            texts = _replace_words(texts, BOOLEAN_WORDS if self.boolean_words else BOOLEANS)
        has_zero = b"0" in (content[:1] if len(texts) == 1 else content)
        return _strip_leading_zeros(texts) if has_zero else texts

    def _normalize_parts(self, keys: pa.Array) -> pa.Array:
        parts = pc.split_pattern(keys.cast(pa.string()), KEY_SEPARATOR)
        values = self.normalize_texts(parts.values)
        lists = pa.ListArray.from_arrays(parts.offsets, values, mask=parts.is_null())
        return pc.binary_join(lists, KEY_SEPARATOR).cast(keys.type)


def infer_normalization_rule(
    texts: pa.Array, labels: NDArray[np.int8] | None = None
) -> NormalizationRule:
    """Infer a field's rule from its `texts`.

    Case matters throughout a field of random mixed-case ids. Elsewhere it matters for two
    mixed-case tokens such as aB and Ab, and for tokens whose `labels` differ significantly.
    """
    encoded = texts.dictionary_encode()
    used_entries = encoded.indices.dictionary_encode()  # An encoded input may have unused entries.
    tokens = NormalizationRule(case_sensitive=True).normalize_texts(
        encoded.dictionary.take(used_entries.dictionary)
    )
    rule = _infer_case_rule(tokens, used_entries.indices, labels)
    keys = rule.normalize_texts(tokens[:MAX_INSPECTED_KEYS]).drop_null()
    ids = mask_missing_ids(keys).drop_null()
    words = set(ids.to_pylist()) - {"unknown"}
    # T, F and N are three categories, so letters must form a pair.
    is_paired = words & set("yntf") in (set(), {"y"}, {"n"}, set("yn"), set("tf"), set("yntf"))
    boolean_words = is_paired and bool(words) and words <= {*BOOLEAN_WORDS, "1", "0"}
    is_id_field = len(ids) >= MIN_ID_COUNT and not pc.match_substring_regex(ids, r"\d").false_count
    return NormalizationRule(
        case_sensitive=rule.case_sensitive,
        case_sensitive_keys=rule.case_sensitive_keys,
        boolean_words=boolean_words,
        missing_words=_infer_missing_words(tokens, bool(texts.null_count), boolean_words),
        missing_ids=is_id_field,
    )


def encode_categories(texts: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """Dictionary-encode a complete column. Each category's entry is its first token."""
    encoded = texts.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    keys = _infer_id_rule(encoded.dictionary).normalize_texts(encoded.dictionary)
    if keys.equals(encoded.dictionary):
        return encoded
    codes = keys.dictionary_encode().indices
    distinct_codes, first_indices = np.unique(codes.fill_null(-1).to_numpy(), return_index=True)
    tokens = encoded.dictionary.take(first_indices[distinct_codes >= 0])
    return pa.DictionaryArray.from_arrays(codes.take(encoded.indices), tokens)


class KeyTable(NamedTuple):
    rule: NormalizationRule
    keys: StringIndex
    value_indices: NDArray[np.int32]
    """The index of each key's value, followed by ABSENT."""


class CategoryIndex(StringIndex):
    """Finds the equal value or, failing that, the only value with the same key."""

    def find_indices(self, texts: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
        value_indices = super().find_indices(texts)
        # The base class resolves an encoded array by calling this method on its dictionary.
        if not pa.types.is_dictionary(texts.type) and (value_indices == ABSENT).any():
            table, absent_rows = self._key_table, np.flatnonzero(value_indices == ABSENT)
            matches = table.keys.find_indices(table.rule.normalize_texts(texts.take(absent_rows)))
            value_indices[absent_rows] = table.value_indices[matches.clip(min=ABSENT)]
        return value_indices

    @cached_property
    def _key_table(self) -> KeyTable:
        rule = _infer_id_rule(self.values)
        keys = rule.normalize_texts(self.values).dictionary_encode("encode")
        codes = keys.indices.to_numpy()
        is_unique = np.bincount(codes)[codes] == 1
        value_indices = np.flatnonzero(is_unique & np.asarray(keys.dictionary.is_valid())[codes])
        index = StringIndex(keys.dictionary.take(codes[value_indices]))
        return KeyTable(rule, index, np.append(value_indices, ABSENT).astype(np.int32))


def _infer_missing_words(tokens: pa.Array, has_nulls: bool, is_boolean: bool) -> tuple[str, ...]:
    """Return the EXPORTED_NULLS that are missing values rather than categories.

    A word is a category if it occurs in a field with empty cells, as is NA among region codes.
    """
    categories = set()
    if has_nulls:
        lowered = pc.ascii_lower(tokens)
        is_word = pc.is_in(lowered, pa.array(EXPORTED_NULLS, lowered.type))
        categories.update(lowered.filter(is_word).to_pylist())
    non_placeholders = mask_missing_ids(tokens[:MAX_INSPECTED_KEYS])
    if not is_boolean and pc.match_substring_regex(non_placeholders, REGION_CODE).true_count:
        categories.add("na")
    return tuple(word for word in EXPORTED_NULLS if word not in categories)


def _infer_id_rule(values: pa.Array) -> NormalizationRule:
    tokens = NormalizationRule(case_sensitive=True).normalize_texts(values)
    return _infer_case_rule(tokens, None, None)


def _infer_case_rule(
    tokens: pa.Array, indices: pa.Array | None, labels: NDArray[np.int8] | None
) -> NormalizationRule:
    """`indices` gives the index in `tokens` of each row of `labels`."""
    if (folded := _fold_case(tokens)).equals(tokens):
        return NormalizationRule()
    distinct = tokens.dictionary_encode("encode")
    tokens = distinct.dictionary.fill_null("")
    folded = _fold_case(tokens).dictionary_encode()
    groups = folded.indices.to_numpy()
    is_irregular = ~np.asarray(pc.match_substring_regex(tokens, CONVENTIONAL_CASE))
    is_random = is_irregular & ~np.asarray(pc.match_substring_regex(tokens, CAMEL_CASE))
    random_count = len(np.unique(groups[is_random]))
    if random_count >= max(MIN_RANDOM_IDS, MIN_RANDOM_ID_FRACTION * len(folded.dictionary)):
        return NormalizationRule(case_sensitive=True)
    is_mixed = np.asarray(pc.match_substring_regex(tokens, r"\p{Ll}.*\p{Lu}|\p{Lu}.*\p{Ll}"))
    is_sensitive = (np.bincount(groups, is_mixed) > 1) & (np.bincount(groups, is_random) > 0)
    is_sensitive |= np.bincount(groups, is_irregular) > 1
    if indices is not None and labels is not None:
        codes = distinct.indices.take(indices.drop_null()).to_numpy()
        non_null_labels = labels[np.asarray(indices.is_valid())]
        is_sensitive |= _detect_label_rate_differences(groups, codes, non_null_labels)
    keys = sorted(folded.dictionary.filter(is_sensitive).to_pylist())
    if len(keys) > MAX_CASE_SENSITIVE_KEYS:
        return NormalizationRule(case_sensitive=True)
    return NormalizationRule(case_sensitive_keys=tuple(keys))


def _detect_label_rate_differences(
    groups: NDArray[np.int32], codes: NDArray[np.int32], labels: NDArray[np.int8]
) -> NDArray[np.bool_]:
    """Return whether each group has a token whose positive rate differs from the others'."""
    row_counts, positive_counts = (
        np.bincount(codes, weights, len(groups)) for weights in (None, labels)
    )
    group_row_counts, group_positive_counts = (
        np.bincount(groups, counts)[groups] for counts in (row_counts, positive_counts)
    )
    positive_rates = group_positive_counts / group_row_counts.clip(min=1)
    variances = (
        row_counts
        * (1 - row_counts / group_row_counts.clip(min=1))
        * positive_rates
        * (1 - positive_rates)
    )
    # The chi-square approximation needs a few expected rows of each class.
    chi_square = (positive_counts - row_counts * positive_rates) ** 2 / np.where(
        variances >= 2, variances, np.inf
    )
    is_different: NDArray[np.bool_] = np.bincount(groups, chi_square > MIN_CHI_SQUARE) > 0
    return is_different


def _normalize_unicode(text: str) -> str | None:
    return unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).strip() or None


def _fold_case(texts: pa.Array) -> pa.Array:
    lowered = pc.ascii_lower(texts)
    if get_content(texts).isascii():
        return lowered
    return _map_non_ascii(lowered, _fold_unicode_case)


def _fold_unicode_case(text: str) -> str:
    """Turkish dotted and dotless i become i, because tools convert their case differently."""
    folded = text.upper().casefold().replace("i\N{COMBINING DOT ABOVE}", "i")
    return unicodedata.normalize("NFKC", folded)


def _map_non_ascii(texts: pa.Array, convert: Callable[[str], str | None]) -> pa.Array:
    mask = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    encoded = texts.filter(mask).dictionary_encode()
    converted = pa.array(list(map(convert, encoded.dictionary.to_pylist())), texts.type)
    return pc.replace_with_mask(texts, mask, converted.take(encoded.indices))


def _replace_words(texts: pa.Array, replacements: dict[str, str]) -> pa.Array:
    indices = pc.index_in(pc.ascii_lower(texts), pa.array(list(replacements), texts.type))
    return pc.coalesce(pa.array(list(replacements.values()), texts.type).take(indices), texts)


def _strip_leading_zeros(texts: pa.Array) -> pa.Array:
    if not len(candidates := pc.indices_nonzero(pc.starts_with(texts, "0"))):
        return texts
    if not len(padded := candidates.filter(pc.ascii_is_decimal(texts.take(candidates)))):
        return texts
    stripped = pc.ascii_lpad(pc.ascii_ltrim(texts.take(padded), "0"), 1, "0")
    indices = np.arange(len(texts))  # `take` is several times as fast as `replace_with_mask`.
    indices[padded.to_numpy()] = len(texts) + np.arange(len(padded))
    return pa.concat_arrays([texts, stripped]).take(indices)
