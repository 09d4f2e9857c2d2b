"""A saved skill ranker's record of its training and validation postings, and of their labelling.

Saved models depend on the hashes. Imports no PyTorch.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ctrflow.data.categories import NormalizationRule
from ctrflow.data.io.partitions import read_array, read_columns, read_part
from ctrflow.data.io.row_hashes import Hashes, hash_texts, mix_hashes
from ctrflow.data.schema import GROUP, SPLIT, SPLITS
from ctrflow.tasks.skills.config import PostingColumns
from ctrflow.tasks.skills.records import (
    LABELLING_FILE,
    POSTINGS_DIRECTORY,
    Labelling,
    TaggingSummary,
)

FITTED_POSTINGS_FILE = "fitted_postings.parquet"
HASH = "hash"
BATCH_SIZE = 10_000


def write_fitted_postings(
    sample_directory: Path, split_directory: Path, tagging: TaggingSummary, directory: Path
) -> None:
    is_fitted = read_array(split_directory, SPLIT) != SPLITS.index("test")
    indices = np.unique(read_array(sample_directory, GROUP)[is_fitted])
    postings = read_columns(sample_directory / POSTINGS_DIRECTORY)
    hashes = np.unique(_hash_postings(postings, tagging.columns)[:, indices])
    pq.write_table(pa.table({HASH: hashes}), directory / FITTED_POSTINGS_FILE, use_dictionary=False)
    (directory / LABELLING_FILE).write_text(tagging.labelling.model_dump_json(), encoding="utf-8")


def find_fitted_postings(
    directory: Path, postings: pa.Table, columns: PostingColumns
) -> NDArray[np.bool_] | None:
    """Return a mask of `postings`, or None for a model without the record, as one of 0.3.0."""
    if not (directory / FITTED_POSTINGS_FILE).exists():
        return None
    hashes = read_part(directory / FITTED_POSTINGS_FILE)[HASH].to_numpy()
    is_fitted: NDArray[np.bool_] = np.isin(_hash_postings(postings, columns), hashes).any(0)
    return is_fitted


def read_labelling(directory: Path) -> Labelling | None:
    path = directory / LABELLING_FILE
    return Labelling.model_validate_json(path.read_bytes()) if path.exists() else None


def _hash_postings(postings: pa.Table, columns: PostingColumns) -> Hashes:
    """Return two rows: hashes of the texts, which find reposts, and of the id and the title.

    The id alone may be a row number, which another file uses for another posting.
    """
    batches = []
    for start in range(0, len(postings), BATCH_SIZE):
        batch = postings.slice(start, BATCH_SIZE)
        title_hashes, *text_hashes = (_hash_words(batch[name]) for name in columns.text_columns)
        content_hashes = title_hashes = mix_hashes(np.zeros_like(title_hashes), title_hashes)
        for hashes in text_hashes:
            content_hashes = mix_hashes(content_hashes, hashes)
        id_hashes = hash_texts(NormalizationRule().normalize_texts(batch[columns.posting]))
        batches.append([content_hashes, mix_hashes(title_hashes, id_hashes)])
    return np.concatenate(batches, axis=1)


def _hash_words(texts: pa.ChunkedArray) -> Hashes:
    """Ignore line endings and other ASCII whitespace, which exports change."""
    values = texts.cast(pa.large_binary()).fill_null(b"").to_pylist()
    return hash_texts(
        pa.array([value.translate(None, b" \t\r\n") for value in values], pa.large_binary())
    )
