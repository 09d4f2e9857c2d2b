"""Sentence salience: a logistic regression on a mention's sentence and its skill."""

import zlib
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ctrflow.arrays import Array
from ctrflow.environment import override_environment
from ctrflow.errors import InputError
from ctrflow.tasks.skills.tagger import TaggedPostings
from ctrflow.text.tokenizer import LINE_BREAK

HASH_BUCKET_COUNT = 1 << 18
SLOT_SALT = 40_503
"""Multiplied by a slot's number and added to its hash, so that slots use different buckets."""
WINDOW_RADIUS = 32
"""The maximum number of tokens on either side of a mention."""
NEIGHBOR_DISTANCES = (1, 2)
FOLD_COUNT = 5
NO_FOLD = -1
"""The fold of a posting outside the training split."""


def build_design_matrix(
    tagged: TaggedPostings, mention_indices: Array, text_model: str | None, skill_names: pa.Array
) -> Any:
    """Return a row for each of `mention_indices`: dense with a `text_model`, otherwise sparse."""
    if text_model:
        return _embed_mentions(tagged, mention_indices, text_model, skill_names)
    return _hash_mentions(tagged, mention_indices)


def fit_fold_models(design_matrix: Any, labels: Array, folds: Array) -> Array:
    """Return a row of weights for each fold, fitted on the other folds. The bias is last."""
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    weights = np.zeros((FOLD_COUNT, design_matrix.shape[1] + 1), np.float32)
    nonzero_columns = np.flatnonzero(abs(design_matrix).sum(0))
    design_matrix = design_matrix[:, nonzero_columns]
    for fold in range(FOLD_COUNT):
        mask = folds != fold
        if len(np.unique(labels[mask])) < 2:
            continue
        # The result of a multithreaded sum depends on the thread count.
        with threadpool_limits(1):
            estimator = LogisticRegression(solver="newton-cg", tol=1e-3)
            estimator.fit(design_matrix[mask], labels[mask])
        weights[fold, nonzero_columns] = estimator.coef_[0]
        weights[fold, -1] = estimator.intercept_[0]
    return weights


def _find_windows(tagged: TaggedPostings, mention_indices: Array) -> tuple[Array, Array]:
    """Return the concatenated token positions of the mentions' sentences, and their offsets."""
    sentence_indices = tagged.tokens.sentence_indices
    mention_starts = tagged.mentions.starts[mention_indices]
    mention_sentences = sentence_indices[mention_starts]
    sentence_starts = np.searchsorted(sentence_indices, mention_sentences, "left")
    sentence_ends = np.searchsorted(sentence_indices, mention_sentences, "right")
    starts = np.maximum(sentence_starts, mention_starts - WINDOW_RADIUS)
    lengths = np.minimum(sentence_ends, mention_starts + WINDOW_RADIUS) - starts
    offsets = np.append(0, lengths.cumsum())
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths), offsets


def _hash_mentions(tagged: TaggedPostings, mention_indices: Array) -> sparse.csr_array:
    """Return the sum of the sentence's hashed bag of words and the mention's hashed slots.

    The slots are the skill, the mention's first and last token, and the neighboring tokens.
    """
    tokens = tagged.tokens
    starts, ends, skills = (array[mention_indices] for array in tagged.mentions)
    words = tokens.normalize_vocabulary()
    hashes = np.array([zlib.crc32(word.encode()) for word in words], np.int64)
    shape = (len(mention_indices), HASH_BUCKET_COUNT)

    positions, offsets = _find_windows(tagged, mention_indices)
    lengths = np.diff(offsets)
    word_values = (lengths**-0.5).astype(np.float32).repeat(lengths)
    word_buckets = (hashes % HASH_BUCKET_COUNT)[tokens.ids[positions]]
    word_matrix = sparse.csr_array((word_values, word_buckets, offsets), shape)

    neighbors = [
        position
        for distance in NEIGHBOR_DISTANCES
        for position in (starts - distance, ends - 1 + distance)
    ]
    slot_positions = np.stack([starts, ends - 1, *neighbors])
    clipped_positions = slot_positions.clip(0, len(tokens.ids) - 1)
    is_in_sentence = (slot_positions == clipped_positions) & (
        tokens.sentence_indices[clipped_positions] == tokens.sentence_indices[starts]
    )
    slot_hashes = np.vstack([skills, hashes[tokens.ids[clipped_positions]] * is_in_sentence]).T
    slot_count = slot_hashes.shape[1]
    slot_buckets = (slot_hashes + SLOT_SALT * np.arange(1, slot_count + 1)) % HASH_BUCKET_COUNT
    slot_values = np.full(slot_hashes.size, 0.5, np.float32)
    slot_offsets = np.arange(len(mention_indices) + 1) * slot_count
    return word_matrix + sparse.csr_array((slot_values, slot_buckets.ravel(), slot_offsets), shape)


def _embed_mentions(
    tagged: TaggedPostings, mention_indices: Array, text_model: str, skill_names: pa.Array
) -> Array:
    """Return the embeddings of the sentence and the skill's name, and their elementwise product."""
    positions, offsets = _find_windows(tagged, mention_indices)
    stripped_tokens = (token.removesuffix("-") for token in tagged.tokens.vocabulary)
    words = pa.array(["" if word == LINE_BREAK else word for word in stripped_tokens], pa.string())
    word_lists = pa.ListArray.from_arrays(offsets, words.take(tagged.tokens.ids[positions]))
    sentences = pc.binary_join(word_lists, " ")
    mention_names = skill_names.take(tagged.mentions.values[mention_indices])
    texts = pa.concat_arrays([sentences, mention_names]).dictionary_encode()
    # The extra empty text gives the result its width even if there are no mentions.
    vectors = _load_text_model(text_model).encode(
        [*texts.dictionary.to_pylist(), ""], normalize_embeddings=True
    )
    sentence_vectors, skill_vectors = np.split(vectors[texts.indices.to_numpy()], 2)
    products = sentence_vectors * skill_vectors * vectors.shape[1] ** 0.5
    return np.hstack([sentence_vectors, skill_vectors, products])


@cache
def _load_text_model(text_model: str) -> Any:
    try:
        with override_environment({"HF_HUB_DISABLE_TELEMETRY": "1"}):
            from sentence_transformers import SentenceTransformer

            return SentenceTransformer(text_model, model_kwargs={"use_safetensors": True})
    except ImportError as error:
        raise InputError(
            "preprocess.text_model requires sentence-transformers: pip install 'ctrflow[text]'"
        ) from error
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"preprocess.text_model={text_model} cannot be loaded: {cause}") from error
