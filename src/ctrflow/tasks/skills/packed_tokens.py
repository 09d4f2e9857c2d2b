"""A compact form of tagged postings.

The sample step saves one file per batch, so that the preprocess step tokenizes no posting.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file, save_file

from ctrflow.arrays import Array
from ctrflow.tasks.skills.phrase_matcher import Matches
from ctrflow.tasks.skills.tagger import TaggedPostings
from ctrflow.text.tokenizer import Tokens

TEXT_ENDS, SENTENCE_ENDS, PARAGRAPH_ENDS = "text_ends", "sentence_ends", "paragraph_ends"
WRAPS, MENTION_STARTS, MENTION_ENDS = "wraps", "mention_starts", "mention_ends"


@dataclass
class PackedTokens:
    vocabulary: list[str]
    ids: Array
    """Each token's index into `vocabulary`."""
    skills: Array
    """Each mention's skill index."""
    positions: dict[str, Array]
    """The indices of each kind of marked token. An end is the last token of its range."""

    @classmethod
    def from_tagged(cls, tagged: TaggedPostings) -> Self:
        tokens, mentions = tagged.tokens, tagged.mentions
        positions = {
            TEXT_ENDS: _find_segment_ends(tokens.text_indices),
            SENTENCE_ENDS: _find_segment_ends(tokens.sentence_indices),
            PARAGRAPH_ENDS: _find_segment_ends(tokens.paragraph_indices),
            WRAPS: np.flatnonzero(tokens.is_wrap),
            MENTION_STARTS: mentions.starts,
            MENTION_ENDS: mentions.ends - 1,
        }
        return cls(
            tokens.vocabulary,
            tokens.ids.astype(np.min_scalar_type(len(tokens.vocabulary))),
            mentions.values.astype(np.int32),
            {name: array.astype(np.int32) for name, array in positions.items()},
        )

    def to_tagged(self, postings: pa.Table, text_column_count: int) -> TaggedPostings:
        """`postings` starts with the packed postings, and may have further rows."""
        positions = self.positions
        is_wrap = np.zeros(len(self.ids), bool)
        is_wrap[positions[WRAPS]] = True
        tokens = Tokens(
            self.vocabulary,
            self.ids,
            _expand_segment_ends(positions[TEXT_ENDS]),
            _expand_segment_ends(positions[SENTENCE_ENDS]),
            _expand_segment_ends(positions[PARAGRAPH_ENDS]),
            is_wrap,
        )
        mention_arrays = positions[MENTION_STARTS], positions[MENTION_ENDS] + 1, self.skills
        mentions = Matches(*(array.astype(np.int64) for array in mention_arrays))
        posting_count = len(positions[TEXT_ENDS]) // text_column_count
        return TaggedPostings(postings[:posting_count], text_column_count, tokens, mentions)

    def filter_texts(self, is_selected: Array) -> Self:
        """`is_selected` has an element per text."""
        text_ends = self.positions[TEXT_ENDS]
        lengths = np.diff(text_ends, prepend=-1)
        removed_counts = (lengths * ~is_selected).cumsum(dtype=np.int32)
        masks, positions = {}, {}
        for name, array in self.positions.items():
            text_indices = np.searchsorted(text_ends, array)
            masks[name] = is_selected[text_indices]
            positions[name] = (array - removed_counts[text_indices])[masks[name]]
        ids, skills = self.ids[is_selected.repeat(lengths)], self.skills[masks[MENTION_STARTS]]
        return type(self)(self.vocabulary, ids, skills, positions)

    def save(self, path: Path) -> None:
        vocabulary = np.frombuffer(json.dumps(self.vocabulary).encode(), np.uint8)
        arrays = {"vocabulary": vocabulary, "ids": self.ids, "skills": self.skills}
        save_file(arrays | self.positions, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = load_file(path)
        vocabulary = json.loads(arrays.pop("vocabulary").tobytes())
        return cls(vocabulary, arrays.pop("ids"), arrays.pop("skills"), positions=arrays)


def _find_segment_ends(segment_indices: Array) -> Array:
    return np.flatnonzero(np.append(segment_indices[1:] != segment_indices[:-1], True))


def _expand_segment_ends(segment_ends: Array) -> Array:
    """Return each token's segment index."""
    return np.arange(len(segment_ends), dtype=np.int32).repeat(np.diff(segment_ends, prepend=-1))
