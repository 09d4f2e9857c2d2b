"""Find the listed skills in postings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array, pack_integers, unpack_integers
from ctrflow.tasks.skills.config import PostingColumns
from ctrflow.tasks.skills.phrase_matcher import Matches, PhraseMatcher
from ctrflow.text.tokenizer import Tokens, tokenize

SKILL, ALIASES = "skill", "aliases"
POSTING_BATCH_SIZE = 4_000


@dataclass
class TaggedPostings:
    """A batch of postings with their skill mentions.

    A candidate is a distinct (posting, skill) pair. Candidates are sorted by posting, then skill.
    """

    postings: pa.Table
    text_column_count: int
    tokens: Tokens
    mentions: Matches
    """Their values are skill indices."""

    @cached_property
    def mention_postings(self) -> Array:
        """The posting index of each mention."""
        text_indices = self.tokens.text_indices[self.mentions.starts]
        return text_indices.astype(np.int64) // self.text_column_count

    @property
    def mention_candidates(self) -> Array:
        """The candidate index of each mention."""
        return self._unique_pairs[2]

    @property
    def candidates(self) -> tuple[Array, Array]:
        """The posting index and the skill index of each candidate."""
        return unpack_integers(self._unique_pairs[0])

    @property
    def first_mentions(self) -> Array:
        """The index of each candidate's first mention."""
        return self._unique_pairs[1]

    def take_title_tokens(self) -> Tokens:
        """Return the tokens of each posting's first text. Their text indices index the postings."""
        return self.tokens.take_texts(np.arange(len(self.postings)) * self.text_column_count)

    def count_mentions(self) -> Array:
        """Return the mention counts, with shape (candidates, text columns)."""
        column_indices = self.tokens.text_indices[self.mentions.starts] % self.text_column_count
        counts = np.bincount(
            self.mention_candidates * self.text_column_count + column_indices,
            minlength=len(self.first_mentions) * self.text_column_count,
        )
        return counts.reshape(-1, self.text_column_count)

    def max_pool_mentions(self, mention_values: Array) -> Array:
        """Return each candidate's maximum over its mentions. It is NaN only if all of them are."""
        maxima = np.full(len(self.first_mentions), np.nan)
        np.fmax.at(maxima, self.mention_candidates, mention_values.astype(np.float64))
        return maxima

    @cached_property
    def _unique_pairs(self) -> tuple[Array, Array, Array]:
        pairs = pack_integers(self.mention_postings, self.mentions.values)
        return np.unique(pairs, return_index=True, return_inverse=True)


class Tagger:
    """Matches skill names and aliases. A skill's name takes precedence over another's alias."""

    def __init__(self, skills: pa.Table, columns: PostingColumns) -> None:
        self.skills, self.columns = skills, columns
        self.skill_names = skills[SKILL].combine_chunks()
        aliases = skills[ALIASES].combine_chunks()
        self.matcher = PhraseMatcher(
            [*self.skill_names.to_pylist(), *aliases.flatten().to_pylist()],
            [*range(len(skills)), *aliases.value_parent_indices().to_pylist()],
        )

    def tag_postings(self, postings: pa.Table) -> TaggedPostings:
        column_names = self.columns.text_columns
        texts = pa.concat_arrays([postings[name].combine_chunks() for name in column_names])
        row_major_order = np.arange(len(texts)).reshape(len(column_names), len(postings)).T.ravel()
        tokens = tokenize(texts.take(row_major_order))
        tokens, mentions = _unwrap_mentions(tokens, self.matcher.find_matches(tokens))
        return TaggedPostings(postings, len(column_names), tokens, mentions)


def _unwrap_mentions(tokens: Tokens, mentions: Matches) -> tuple[Tokens, Matches]:
    """Remove the line breaks inside mentions, so that a wrapped name has the same features."""
    wraps = np.flatnonzero(tokens.is_wrap)
    start_ranks = np.searchsorted(mentions.starts, wraps, side="right")
    end_ranks = np.searchsorted(mentions.ends, wraps, side="right")
    inner_wraps = wraps[start_ranks > end_ranks]
    if not len(inner_wraps):
        return tokens, mentions
    is_removed = np.zeros(len(tokens.ids), bool)
    is_removed[inner_wraps] = True
    starts = mentions.starts - np.searchsorted(inner_wraps, mentions.starts)
    ends = mentions.ends - np.searchsorted(inner_wraps, mentions.ends)
    return tokens.remove_wraps(is_removed), Matches(starts, ends, mentions.values)
