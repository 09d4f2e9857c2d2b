"""Encode the content of items and searches as token ids."""

from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.categories import NormalizationRule
from ctrflow.data.io.partitions import list_parts, read_part, write_part
from ctrflow.tasks.recommendation.schema import ASPECTS, CATEGORY, CONTENT, QUERY, TITLE, WORDS
from ctrflow.text.tokenizer import split_words
from ctrflow.text.vocabulary import Vocabulary

TOKEN_COUNTS = {TITLE: 24, CATEGORY: 1, ASPECTS: 16}
MAX_VOCABULARY_SIZE = 100_000
"""Of each of the three vocabularies."""
VOCABULARY_DIRECTORY = "vocabularies"
PREFIX_PATTERNS = ("", "[^=]*=")
"""Match the text before the value in a category token and in an aspect token."""


class ContentEncoder:
    """A vocabulary each for title words, categories and aspects."""

    def __init__(self, vocabularies: list[Vocabulary]) -> None:
        self.vocabularies = vocabularies

    @property
    def vocabulary_sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.vocabularies))

    @classmethod
    def fit(cls, content: pa.Table) -> Self:
        titles, *categorical = _tokenize_content(content)
        token_lists = [titles, *map(_normalize_categories, categorical, PREFIX_PATTERNS)]
        return cls([Vocabulary.fit(tokens, MAX_VOCABULARY_SIZE) for tokens in token_lists])

    @classmethod
    def load(cls, directory: Path) -> Self:
        tables = map(read_part, list_parts(directory / VOCABULARY_DIRECTORY))
        return cls([Vocabulary(table[WORDS].combine_chunks()) for table in tables])

    def save(self, directory: Path) -> None:
        for index, vocabulary in enumerate(self.vocabularies):
            write_part(directory / VOCABULARY_DIRECTORY, index, pa.table({WORDS: vocabulary.words}))

    def encode(self, content: pa.Table) -> NDArray[np.int32]:
        """Return a row per item: its title words, category and aspects, each padded with zeros."""
        titles, *categorical = _tokenize_content(content)
        normalized = map(_normalize_categories, categorical, PREFIX_PATTERNS, self.vocabularies[1:])
        groups = zip(self.vocabularies, [titles, *normalized], TOKEN_COUNTS.values(), strict=True)
        return np.hstack([vocabulary.encode(tokens, width) for vocabulary, tokens, width in groups])


def extract_content(events: pa.Table) -> pa.Table:
    """Return the content columns of `events`. The title of a search is its query."""
    nulls, names = pa.nulls(len(events), pa.string()), events.schema.names
    content = {name: events[name] if name in names else nulls for name in CONTENT}
    if QUERY in names:
        content[TITLE] = pc.coalesce(content[TITLE], events[QUERY])
    return pa.table(content)


def _tokenize_content(content: pa.Table) -> list[pa.Array]:
    titles, *categorical = (content[name].combine_chunks() for name in CONTENT)
    lines = (pc.split_pattern(pc.utf8_lower(texts.fill_null("")), "\n") for texts in categorical)
    return [split_words(titles), *lines]


def _normalize_categories(
    lists: pa.Array, prefix_pattern: str, vocabulary: Vocabulary | None = None
) -> pa.Array:
    """Normalize the value of each token, unless `vocabulary` has the token unchanged."""
    tokens = lists.flatten().dictionary_encode()
    parts = pc.extract_regex(tokens.dictionary, f"(?s)^(?P<prefix>{prefix_pattern})(?P<value>.*)")
    values = NormalizationRule().normalize_texts(parts.field("value"))
    normalized = pc.binary_join_element_wise(parts.field("prefix"), values, "").fill_null("")
    if vocabulary is not None:
        is_known = vocabulary.contains(tokens.dictionary)
        normalized = pc.if_else(is_known, tokens.dictionary, normalized)
    return pa.ListArray.from_arrays(lists.offsets, normalized.take(tokens.indices))
