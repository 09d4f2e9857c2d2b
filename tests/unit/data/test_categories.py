"""Normalization of category values."""

import string
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from ctrflow.data.categories import (
    CategoryIndex,
    NormalizationRule,
    encode_categories,
    infer_normalization_rule,
)
from ctrflow.data.io.missing_values import mask_missing_ids
from ctrflow.data.string_index import ABSENT, NULL


def count_keys(texts, labels=None):
    texts = pa.array(texts)
    return len(infer_normalization_rule(texts, labels).normalize_texts(texts).unique())


def generate_ids(length, count):
    rng, alphabet = np.random.default_rng(0), list(string.ascii_letters + string.digits)
    return sorted({"".join(rng.choice(alphabet, length)) for _ in range(count)})


@pytest.mark.parametrize(
    "tokens",
    [
        ["US", "us", "Us", "\u00a0US", "US\u200b", "\uff35\uff33"],
        ["Zürich", unicodedata.normalize("NFD", "Zürich"), "ZÜRICH"],
        ["New York", "new york", "New york", "NEW\u00a0YORK"],
        ["Straße", "STRASSE"],
        ["iPhone", "iphone", "Iphone", "IPHONE"],
        ["iOS", "ios", "Ios", "IOS"],
        ["00501", "501", "0501"],
        ["000", "0", "false", "FALSE"],
        ["true", "True", "1"],
        ["Yes", "y", "TRUE", "1"],
    ],
)
def test_equivalent_tokens_have_one_key(tokens):
    assert count_keys(tokens) == 1


@pytest.mark.parametrize(
    "values",
    [
        ["aB3x", "Ab3X", "Oslo"],
        ["aB", "Ab", "AB", "ab"],
        ["NO", "NA", "0", "DE"],
        ["T", "F", "N", "0"],
        ["0a1", "a1", "0.5", ".5", "10", "1"],
        ["résumé", "resume"],
        generate_ids(2, 2000),
    ],
)
def test_distinct_values_keep_distinct_keys(values):
    assert count_keys(values) == len(values)


def test_boolean_words_are_merged_in_a_field_with_placeholders():
    assert count_keys(["yes", "no", "unknown", "N/A", "true", "0"]) == 4


def test_random_ids_are_case_sensitive_and_camel_case_names_are_not():
    assert infer_normalization_rule(pa.array(generate_ids(8, 30))).case_sensitive
    names = [a + b for a in ("Home", "Cart", "Search", "i") for b in ("Page", "View", "OS")]
    assert count_keys(names + [name.lower() for name in names]) == len(names)


def test_labels_separate_case_variants_only_if_their_positive_rates_differ():
    rng = np.random.default_rng(0)
    texts = rng.choice(["a1", "A1", "us", "US"], 2000)
    labels = (rng.random(2000) < np.where(texts == "A1", 0.6, 0.2)).astype(np.int8)
    assert infer_normalization_rule(pa.array(texts), labels).case_sensitive_keys == ("a1",)
    assert count_keys(texts, labels) == 3


@pytest.mark.parametrize("seed", range(5))
def test_key_is_idempotent_and_independent_of_the_batch(seed):
    rng, pieces = np.random.default_rng(seed), [*"00aA1éÉß\u0301\u00a0", "true", "False", "NA"]
    texts = pa.array([None, *("".join(rng.choice(pieces, rng.integers(1, 4))) for _ in range(99))])
    rule = NormalizationRule(
        case_sensitive=seed == 1, boolean_words=seed == 2, missing_ids=seed == 3
    )
    keys = rule.normalize_texts(texts)
    assert keys.to_pylist() == [
        rule.normalize_texts(texts[i : i + 1])[0].as_py() for i in range(100)
    ]
    assert rule.normalize_texts(keys) == keys


def test_placeholders_are_missing_in_ids_but_not_in_country_codes():
    ids = pa.array(["NA", "null", *(f"u{number}" for number in range(30))])
    assert mask_missing_ids(ids).null_count == 2
    assert infer_normalization_rule(ids).normalize_texts(ids).null_count == 2
    countries = pa.array(["NA", "DE", "FR"])
    assert infer_normalization_rule(countries).normalize_texts(countries).null_count == 0


def test_encode_categories_keeps_the_first_token():
    encoded = encode_categories(pa.chunked_array([["Oslo", "007"], [None, "7", "OSLO", "\u00a0"]]))
    assert encoded.dictionary.to_pylist() == ["Oslo", "007"]
    assert encoded.indices.to_pylist() == [0, 1, None, 1, 0, None]


@pytest.mark.parametrize("is_encoded", [False, True])
def test_index_prefers_exact_matches_and_ignores_ambiguous_keys(is_encoded):
    index = CategoryIndex(pa.array(["ab", "AB", "00501", "Oslo"]))
    texts = pa.array(["AB", "ab", "Ab", "501", "OSLO", "other", None])
    indices = index.find_indices(texts.dictionary_encode() if is_encoded else texts)
    assert indices.tolist() == [1, 0, ABSENT, 2, 3, ABSENT, NULL]


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        (["phone", "tablet", None], [None, None, None]),
        (["phone", "tablet", "NA"], [None, None, None]),
        (["YES", "NO", "NA"], [None, None, None]),
        (["US", "DE", "NA"], ["na", None, None]),
        (["phone", "NULL", None], [None, "null", None]),
    ],
)
def test_exported_nulls_are_missing_unless_they_are_categories(training, expected):
    rule = infer_normalization_rule(pa.array(training))
    assert rule.normalize_texts(pa.array(["NA", "NULL", "\\N"])).to_pylist() == expected


def test_turkish_capital_i_equals_each_of_its_lower_case_forms():
    keys = NormalizationRule().normalize_texts(
        pa.array(["İzmir", "İzmir".lower(), "izmir", "IZMIR"])
    )
    assert set(keys.to_pylist()) == {"izmir"}
