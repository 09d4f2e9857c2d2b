"""Word vectors: read from a file, or learned from co-occurrence counts."""

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ctrflow.data.io.formats import get_extension
from ctrflow.data.io.streams import open_bytes, read_lines
from ctrflow.errors import InputError

Vectors = NDArray[np.float32]
MAX_WORD_BYTES = 1000
CONTEXT_SMOOTHING = 0.75
"""The exponent of context counts. It keeps rare words from having the highest PMI."""


def learn_vectors(
    context_ids: NDArray[np.integer],
    word_ids: NDArray[np.integer],
    vocabulary_size: int,
    dimension: int,
) -> Vectors:
    """Factorize the positive PMI matrix of the words that occur in the same context.

    Skip-gram does this implicitly (Levy and Goldberg, 2014). Rows have unit length, or are zero
    for a word that co-occurs with no other.
    """
    from scipy.sparse import csr_array
    from sklearn.utils.extmath import randomized_svd

    shape = (int(context_ids.max(initial=0)) + 1, vocabulary_size)
    ones = np.ones(len(word_ids), np.float32)
    incidence = csr_array((ones, (context_ids, word_ids)), shape).sign()
    pairs = (incidence.T @ incidence).tocoo()
    pairs.data[pairs.row == pairs.col] = 0
    pairs.eliminate_zeros()

    totals = pairs.sum(1).astype(np.float64)
    smoothed = totals**CONTEXT_SMOOTHING
    ratios = pairs.data * smoothed.sum() / (totals[pairs.row] * smoothed[pairs.col])
    pairs.data = np.log(ratios).clip(min=0).astype(np.float32)

    rank = min(dimension, vocabulary_size)
    left_vectors, singular_values, _ = randomized_svd(pairs.tocsr(), rank, n_iter=3, random_state=0)
    vectors = left_vectors * singular_values**0.5 * (totals > 0)[:, None]
    return _normalize_rows(np.pad(vectors, [(0, 0), (0, dimension - len(singular_values))]))


def read_vectors(path: Path, max_count: int) -> tuple[pa.Array, Vectors]:
    """Read the first `max_count` lower-case words of a GloVe, fastText or word2vec file."""
    is_binary = get_extension(path) == ".bin"
    entries = _read_binary_entries(path) if is_binary else _read_text_entries(path)
    try:
        lower_case_entries = (
            (word, vector) for word, vector in entries if word.isalpha() and word == word.lower()
        )
        vector_by_word = dict(islice(lower_case_entries, max_count))
        vectors = np.array(list(vector_by_word.values()), np.float32)
    except ValueError as error:
        raise InputError(
            f"{path}: invalid word vector file; each entry must be a word followed by the same "
            "number of numeric values"
        ) from error
    if not (vectors.size and np.isfinite(vectors).all()):
        raise InputError(
            f"{path}: invalid word vector file; it must contain lower-case words, all with finite "
            "vectors"
        )
    return pa.array(list(vector_by_word)), vectors


def _normalize_rows(vectors: Vectors) -> Vectors:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    normalized: Vectors = (vectors / norms.clip(min=1e-6)).astype(np.float32)
    return normalized


def _read_text_entries(path: Path) -> Iterator[tuple[str, object]]:
    for line in filter(str.strip, read_lines(path, "utf-8")):
        word, *values = line.split()
        yield word, values


def _read_binary_entries(path: Path) -> Iterator[tuple[str, object]]:
    with open_bytes(path) as stream:
        file = io.BufferedReader(stream)
        word_count, dimension = map(int, file.readline(MAX_WORD_BYTES).split())
        for _ in range(word_count):
            word = b"".join(islice(iter(lambda: file.read(1), b" "), MAX_WORD_BYTES))
            values = np.frombuffer(file.read(4 * dimension), "<f4", dimension)
            yield word.decode(errors="replace").strip(), values
