"""Split texts into tokens.

Arrow splits the texts into chunks at whitespace, and a rule from `token_rules` splits each distinct
chunk once. `split_words` returns bags of words; `tokenize` also returns the sentence structure.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.arrays import Array, enumerate_within_groups
from ctrflow.text.token_rules import TokenRule, extract_terms, extract_words

LINE_BREAK = "¶"
"""The token that represents a line break or the end of a text."""
IDEOGRAPHIC_PERIOD = "。"
SENTENCE_TERMINATORS = (".", "!", "?", IDEOGRAPHIC_PERIOD, "•", LINE_BREAK)


class Tokens(NamedTuple):
    """The concatenated tokens of several texts. Each text ends with LINE_BREAK.

    Every field except `vocabulary` has one element per token.
    """

    vocabulary: list[str]
    """The distinct tokens."""
    ids: Array
    """Indices into `vocabulary`."""
    text_indices: Array
    sentence_indices: Array
    paragraph_indices: Array
    is_wrap: NDArray[np.bool_]
    """Whether a token is a line break that a phrase may continue across.

    False for a blank line, a break before a bullet and the end of a text.
    """

    def remove_wraps(self, is_removed: NDArray[np.bool_]) -> "Tokens":
        """Return the tokens as if the line breaks in the mask `is_removed` were spaces."""
        sentence_indices = self.sentence_indices - is_removed.cumsum(dtype=np.int32)
        arrays = self.ids, self.text_indices, sentence_indices, self.paragraph_indices, self.is_wrap
        return Tokens(self.vocabulary, *(array[~is_removed] for array in arrays))

    def take_texts(self, text_indices: Array) -> "Tokens":
        """Return these texts, renumbered from 0, with a vocabulary of only their tokens."""
        # With another dtype, searchsorted would convert all of self.text_indices.
        text_indices = text_indices.astype(self.text_indices.dtype)
        starts, ends = np.searchsorted(self.text_indices, [text_indices, text_indices + 1])
        new_text_indices = np.arange(len(starts), dtype=np.int32).repeat(ends - starts)
        positions = starts[new_text_indices] + enumerate_within_groups(new_text_indices)
        distinct_ids, ids = np.unique(self.ids[positions], return_inverse=True)
        return Tokens(
            [self.vocabulary[token_id] for token_id in distinct_ids.tolist()],
            ids,
            new_text_indices,
            self.sentence_indices[positions],
            self.paragraph_indices[positions],
            self.is_wrap[positions],
        )

    def normalize_vocabulary(self) -> list[str]:
        """Return `vocabulary` case-folded and without hyphens, for comparison."""
        return [token.casefold().replace("-", "") for token in self.vocabulary]


class _TokenSequence(NamedTuple):
    tokens: pa.DictionaryArray
    chunks: pa.DictionaryArray
    chunk_offsets: Array
    """The index of each chunk's first token, followed by the token count."""
    text_offsets: Array
    """The index of each text's first token, followed by the token count."""


def split_words(texts: pa.Array, include_digits: bool = True) -> pa.Array:
    """Return a list of lower-case words for each of `texts`. A null text gives an empty list."""
    rule = partial(extract_words, include_digits=include_digits)
    sequence = _split_texts(texts.fill_null("").cast(pa.large_string()), rule)
    return pa.ListArray.from_arrays(sequence.text_offsets, sequence.tokens.dictionary_decode())


def tokenize(texts: pa.Array) -> Tokens:
    """Split `texts` into terms, and number their sentences and paragraphs."""
    texts = pc.replace_substring(
        texts.fill_null("").cast(pa.large_string()), "\n", f" {LINE_BREAK} "
    )
    terminator, separator = pa.array([LINE_BREAK, " "], pa.large_string())
    terminated_texts = pc.binary_join_element_wise(texts, terminator, separator)
    tokens, chunks, chunk_offsets, text_offsets = _split_texts(terminated_texts, extract_terms)
    vocabulary, ids = tokens.dictionary.to_pylist(), tokens.indices.to_numpy()
    text_indices = np.arange(len(texts), dtype=np.int32).repeat(np.diff(text_offsets))

    def find_tokens(targets: Sequence[str]) -> NDArray[np.bool_]:
        mask: Array = np.array([token in targets for token in vocabulary], bool)[ids]
        return mask

    # A period inside a chunk, as in Node.js, does not end the sentence.
    ends_chunk = np.zeros(len(ids), bool)
    ends_chunk[chunk_offsets[1:] - 1] = True
    ends_sentence = find_tokens(SENTENCE_TERMINATORS) & ends_chunk
    ends_sentence |= find_tokens([IDEOGRAPHIC_PERIOD])

    is_break = find_tokens([LINE_BREAK])
    ends_text = np.diff(text_indices, append=-1) != 0
    ends_paragraph = is_break & (np.roll(is_break, 1) | ends_text)

    is_wrap = is_break & ~ends_paragraph & ~np.roll(is_break, -1)
    is_bullet = np.asarray(pc.starts_with(chunks.dictionary, "-").take(chunks.indices))
    is_wrap[chunk_offsets[:-1][is_bullet] - 1] = False
    return Tokens(
        vocabulary,
        ids,
        text_indices,
        _number_segments(ends_sentence),
        _number_segments(ends_paragraph),
        is_wrap,
    )


def _split_texts(texts: pa.Array, rule: TokenRule) -> _TokenSequence:
    chunk_lists = pc.utf8_split_whitespace(texts)
    chunks = chunk_lists.flatten().dictionary_encode()
    token_lists = rule(chunks.dictionary)
    distinct_chunk_tokens = token_lists.flatten().dictionary_encode()
    id_lists = pa.ListArray.from_arrays(token_lists.offsets, distinct_chunk_tokens.indices)
    id_lists = id_lists.take(chunks.indices)
    tokens = pa.DictionaryArray.from_arrays(
        id_lists.flatten(), distinct_chunk_tokens.dictionary, safe=False
    )
    chunk_offsets = id_lists.offsets.to_numpy()
    return _TokenSequence(tokens, chunks, chunk_offsets, chunk_offsets[chunk_lists.offsets])


def _number_segments(ends_segment: NDArray[np.bool_]) -> Array:
    """Return each token's segment index. A segment includes the token that ends it."""
    indices: Array = ends_segment.cumsum(dtype=np.int32) - ends_segment
    return indices
