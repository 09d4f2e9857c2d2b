"""Concatenate each user's and each item's training reviews into a document of word ids."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.arrays import enumerate_within_groups, pad_groups
from ctrflow.errors import InputError
from ctrflow.tasks.recommendation.config import MAX_VOCABULARY_SIZE, TextConfig
from ctrflow.tasks.recommendation.schema import ITEM, REVIEW, USER
from ctrflow.text.tokenizer import split_words
from ctrflow.text.vocabulary import Vocabulary
from ctrflow.text.word_vectors import Vectors, learn_vectors

CONTEXT_WORD_COUNT = 10
MAX_TRAINING_WORDS = 10_000_000
"""Word vectors are learned from at most this many words."""


class Documents(NamedTuple):
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    vectors: Vectors
    """Indexed by word id. Row 0, for padding, is zero."""


def build_documents(
    training_rows: pa.Table, config: TextConfig, pretrained: tuple[pa.Array, Vectors] | None
) -> Documents:
    """Without `pretrained` words and vectors, both are learned from `training_rows`."""
    texts = training_rows[REVIEW].cast(pa.large_string()).combine_chunks()
    words = split_words(texts, include_digits=False)
    if pretrained:
        vocabulary = Vocabulary(pretrained[0])
    else:
        vocabulary = Vocabulary.fit(words, MAX_VOCABULARY_SIZE, min_count=2)
    review_indices, word_ids = vocabulary.find_word_ids(words)
    if not len(word_ids):
        condition = "is in data.word_vectors" if pretrained else "occurs at least twice"
        raise InputError(f"no word of the training reviews {condition}; check columns.review")

    if pretrained:
        vectors = pretrained[1] / np.linalg.norm(pretrained[1], axis=1).mean().clip(min=1e-6)
    else:
        word_positions = enumerate_within_groups(review_indices[:MAX_TRAINING_WORDS])
        contexts = np.cumsum(word_positions % CONTEXT_WORD_COUNT == 0)
        word_indices = word_ids[:MAX_TRAINING_WORDS] - 1
        vectors = learn_vectors(contexts, word_indices, len(vocabulary), config.word_size)

    def concatenate_reviews(id_column: str) -> NDArray[np.int32]:
        ids = training_rows[id_column].to_numpy()
        document_indices = ids[review_indices]
        order = document_indices.argsort(kind="stable")
        return pad_groups(
            document_indices[order], word_ids[order], ids.max() + 1, config.document_words
        )

    padded_vectors = np.pad(vectors, [(1, 0), (0, 0)])
    return Documents(concatenate_reviews(USER), concatenate_reviews(ITEM), padded_vectors)
