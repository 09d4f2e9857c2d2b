"""Find listed phrases, such as skills and their aliases, in texts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array
from ctrflow.tasks.skills.markup import render_markup
from ctrflow.text.tokenizer import LINE_BREAK, Tokens, tokenize

NO_MATCH = -1
MAX_AMBIGUOUS_LENGTH = 2
"""Names up to this length, such as R, Go or IT, are also ordinary words, so their case matters."""
IDIOMS = (
    *("go to market", "go\u2013to\u2013market", "go live", "go getter", "go no go", "go/no go"),
    *("go above", "go beyond", "go the extra", "let's go", "let\u2019s go"),
    *("r & d", "series c", "vitamin c", "d.c"),
)
"""Unless they are listed themselves, these match nothing and mask the names within them."""
IDIOM_VALUE = -2
SENTINEL_EDGE = 2**62
"""Greater than every edge key, so that a binary search always returns a valid index."""


class Matches(NamedTuple):
    """The token range `[start, end)` and the phrase's value of each match."""

    starts: Array
    ends: Array
    values: Array


class PhraseMatcher:
    """A trie over tokens, traversed from all start positions in parallel.

    An edge's key is `node << 32 | word_id`. If phrases have equal tokens, the first one is used.
    """

    def __init__(self, phrases: Sequence[str], values: Sequence[int]) -> None:
        self._word_ids: dict[str, int] = {}
        self._value_by_phrase: dict[tuple[str, ...], int] = {}
        node_by_edge: dict[int, int] = {}
        value_by_node: dict[int, int] = {}
        tokenized_phrases = _tokenize_phrases(pa.array([*phrases, *IDIOMS], pa.string()))
        all_values = [*values, *[IDIOM_VALUE] * len(IDIOMS)]
        for words, value in zip(tokenized_phrases, all_values, strict=True):
            if not words:
                continue
            node = 0
            for word in words:
                edge = node << 32 | self._word_ids.setdefault(word, len(self._word_ids))
                node = node_by_edge.setdefault(edge, len(node_by_edge) + 1)
            value_by_node.setdefault(node, value)
            if value != IDIOM_VALUE:
                self._value_by_phrase.setdefault(words, value)
        sorted_edges = sorted([*node_by_edge.items(), (SENTINEL_EDGE, 0)])
        self._edges, self._edge_targets = np.array(sorted_edges).T
        nodes = range(len(node_by_edge) + 1)
        self._node_values = np.array([value_by_node.get(node, NO_MATCH) for node in nodes])
        self._capitalized_phrases = {phrase for phrase in phrases if not phrase.islower()}

    def match_exactly(self, texts: pa.Array) -> Array:
        """Return the value of the phrase that each text equals, or NO_MATCH.

        Letter case and a final period are ignored.
        """
        encoded = texts.fill_null("").dictionary_encode()
        distinct_values = [self._get_value(w) for w in _tokenize_phrases(encoded.dictionary)]
        values: Array = np.array(distinct_values, np.int64)[encoded.indices.to_numpy()]
        return values

    def find_matches(self, tokens: Tokens) -> Matches:
        """Return the matches in text order, excluding those within a longer match.

        A match may span a line wrap.
        """
        vocabulary_word_ids = np.array(
            [self._word_ids.get(word, NO_MATCH) for word in tokens.normalize_vocabulary()], np.int32
        )
        is_ordinary = np.array([self._is_ordinary_word(token) for token in tokens.vocabulary], bool)
        positions = np.flatnonzero(~tokens.is_wrap)
        token_ids = tokens.ids[positions]
        word_ids = vocabulary_word_ids[token_ids]
        starts = np.flatnonzero(word_ids != NO_MATCH)
        lengths, values = self._find_longest_phrases(word_ids, starts)

        # An ordinary word only matches as the start of a longer phrase.
        is_match = lengths > is_ordinary[token_ids[starts]]
        starts, ends, values = starts[is_match], (starts + lengths)[is_match], values[is_match]
        is_outermost = np.diff(np.maximum.accumulate(ends), prepend=0) > 0
        mask = is_outermost & (values != IDIOM_VALUE)
        return Matches(positions[starts[mask]], positions[ends[mask] - 1] + 1, values[mask])

    def _find_longest_phrases(self, word_ids: Array, starts: Array) -> tuple[Array, Array]:
        """Return the length (0 if none) and value of the longest phrase at each of `starts`."""
        lengths, values = np.zeros((2, len(starts)), np.int64)
        active, nodes, depth = np.arange(len(starts)), np.zeros(len(starts), np.int64), 0
        # No index overruns `word_ids`: its last element is a line break, which has no edge.
        while len(active):
            edges = nodes << 32 | word_ids[starts[active] + depth]
            edge_indices = np.searchsorted(self._edges, edges)
            has_edge = self._edges[edge_indices] == edges
            active, nodes = active[has_edge], self._edge_targets[edge_indices[has_edge]]
            depth += 1
            is_terminal = self._node_values[nodes] != NO_MATCH
            lengths[active[is_terminal]] = depth
            values[active[is_terminal]] = self._node_values[nodes[is_terminal]]
        return lengths, values

    def _get_value(self, words: tuple[str, ...]) -> int:
        if words not in self._value_by_phrase and words[-1:] == (".",):
            words = words[:-1]
        return self._value_by_phrase.get(words, NO_MATCH)

    def _is_ordinary_word(self, token: str) -> bool:
        if token != token.strip("-"):  # The verb of a compound such as Go-getter.
            return True
        is_short = len(token) <= MAX_AMBIGUOUS_LENGTH and token.isascii() and token.isalpha()
        return is_short and not (token.isupper() or token in self._capitalized_phrases)


def _tokenize_phrases(texts: pa.Array) -> list[tuple[str, ...]]:
    """Return the normalized tokens of each text, without line breaks."""
    tokens = tokenize(render_markup(texts))
    words = np.array(tokens.normalize_vocabulary(), object)[tokens.ids].tolist()
    offsets = np.searchsorted(tokens.text_indices, np.arange(len(texts) + 1)).tolist()
    return [
        tuple(word for word in words[start:end] if word != LINE_BREAK)
        for start, end in pairwise(offsets)
    ]
