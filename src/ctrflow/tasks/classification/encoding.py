"""Encode raw fields as model inputs."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import Field

from ctrflow.arrays import PADDING
from ctrflow.config.base import BaseConfig
from ctrflow.config.data import FEATURE_TYPES
from ctrflow.data.categories import NormalizationRule
from ctrflow.data.io.partitions import read_part
from ctrflow.data.schema import LABEL, get_feature_column, get_label_column
from ctrflow.data.string_index import ABSENT, NULL, StringIndex
from ctrflow.errors import InputError

VOCABULARIES_FILE = "vocabularies.parquet"
MAX_TOTAL_VOCABULARY_SIZE = 100_000_000
MISSING, OTHER = 0, 1
"""Reserved category codes. Unseen values share OTHER with rare ones, so its vector is trained."""
RESERVED_CODE_COUNT = 2
MIN_LOOKUP_ROWS = 4096
type ColumnsByName = Mapping[str, pa.Array | pa.ChunkedArray] | pa.Table


class NumericField(BaseConfig):
    name: str
    mean: float
    deviation: float
    knots: tuple[float, ...]
    """At least two distinct training quantiles, on the standardized scale."""

    def standardize_values(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Many small integers are looked up in a table, which is faster than their logarithms."""
        if len(values) >= MIN_LOOKUP_ROWS:
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            if max(-low, high) < len(values) / 4:
                filled = np.fmin(values, np.floor(high) + 1)  # NaN gets the table's last entry.
                if np.array_equal(integers := filled.astype(np.int32), filled):
                    table = self._compute_values(
                        np.append(np.arange(int(low), int(high) + 1), np.nan)
                    )
                    return np.asarray(table.take(integers - np.intp(low)))
        return self._compute_values(values)

    def _compute_values(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return ((apply_signed_log(values) - self.mean) / self.deviation).astype(np.float32)


class CategoricalField(BaseConfig):
    name: str
    kept_values: int
    """The number of values with an embedding, without the reserved codes."""
    rare_values: int = 0
    """The number of rarer values that have the codes after those. Only `gbdt` tells them apart."""
    spelling: NormalizationRule | None = None
    """None in models saved by 0.3.0, which compare categories as written."""
    source: str | None = Field(default=None, exclude_if=lambda source: source is None)
    """For a sequence, the categorical field whose vocabulary it shares."""


class Fields(BaseConfig):
    numeric: tuple[NumericField, ...]
    categorical: tuple[CategoricalField, ...]
    multi_valued: tuple[CategoricalField, ...] = ()
    """The sequences come last."""
    hash_buckets: int | None = None
    auxiliary_labels: tuple[str, ...] = Field(default=(), exclude_if=lambda names: not names)

    @property
    def sequences(self) -> tuple[CategoricalField, ...]:
        return tuple(field for field in self.multi_valued if field.source)

    def list_label_columns(self) -> list[str]:
        """Return the stored names of the main label and of the auxiliary ones."""
        return [LABEL, *map(get_label_column, self.auxiliary_labels)]

    def list_candidate_indices(self) -> list[int]:
        """Return, for each sequence, the index in `names` of its source."""
        return [self.names.index(str(field.source)) for field in self.sequences]

    @property
    def categorical_and_multi_valued(self) -> tuple[CategoricalField, ...]:
        return self.categorical + self.multi_valued

    @property
    def names(self) -> list[str]:
        numeric_names = [field.name for field in self.numeric]
        return numeric_names + [field.name for field in self.categorical_and_multi_valued]

    def drop_numeric_fields(self, names: Collection[str]) -> Self:
        numeric = tuple(field for field in self.numeric if field.name not in names)
        return self.model_copy(update={"numeric": numeric})

    def build_matrices(self, encoded: ColumnsByName, row_count: int) -> list[NDArray[Any]]:
        """Return a model's first two inputs: numeric values and category codes, by field."""
        matrices = []
        for fields, dtype in ((self.numeric, np.float32), (self.categorical, np.int32)):
            columns = [np.asarray(encoded[get_feature_column(field.name)]) for field in fields]
            matrices.append(np.array(columns, dtype).reshape(len(fields), row_count).T)
        return matrices


def pad_codes(lists: pa.Array) -> NDArray[np.int32]:
    """Return each row's codes, followed by PADDING."""
    lengths = lists.value_lengths().to_numpy()
    codes = np.full((len(lists), lengths.max(initial=1)), PADDING, np.int32)
    codes[np.arange(codes.shape[1]) < lengths[:, None]] = lists.flatten().to_numpy()
    return codes


@dataclass(frozen=True)
class Encoder:
    fields: Fields
    vocabularies: dict[str, StringIndex]
    """By field, for those that are not sequences."""

    def __post_init__(self) -> None:
        fields = self.fields.categorical_and_multi_valued
        total_size = sum(field.kept_values for field in fields if not field.source)
        if total_size > MAX_TOTAL_VOCABULARY_SIZE:
            raise InputError(
                f"the total vocabulary size {total_size:,} exceeds the limit of "
                f"{MAX_TOTAL_VOCABULARY_SIZE:,}; increase preprocess.min_count, or set "
                "preprocess.hash_buckets"
            )

    @classmethod
    def load(cls, fields: Fields, directory: Path) -> Self:
        table = read_part(directory / VOCABULARIES_FILE)
        vocabularies = {
            field.name: StringIndex(table[get_feature_column(field.name)][0].values)
            for field in fields.categorical_and_multi_valued
            if not field.source
        }
        return cls(fields, vocabularies)

    def save(self, directory: Path) -> None:
        """Write one row, in which each field's list holds its values in code order."""
        lists = {}
        for name, index in self.vocabularies.items():
            offsets = [0, len(index.values)]
            lists[get_feature_column(name)] = pa.LargeListArray.from_arrays(offsets, index.values)
        pq.write_table(pa.table(lists), directory / VOCABULARIES_FILE, use_dictionary=False)

    def select_fields(self, names: Collection[str]) -> Self:
        """Return an encoder of only the fields `names`."""
        update = {
            key: tuple(field for field in getattr(self.fields, key) if field.name in names)
            for key in FEATURE_TYPES
        }
        return type(self)(self.fields.model_copy(update=update), self.vocabularies)

    def encode(self, raw: ColumnsByName) -> dict[str, NDArray[Any] | pa.Array]:
        """Return standardized float32 values (NaN if missing), int32 codes, and lists of codes."""
        encoded: dict[str, NDArray[Any] | pa.Array] = {}
        for numeric_field in self.fields.numeric:
            name = get_feature_column(numeric_field.name)
            encoded[name] = numeric_field.standardize_values(np.asarray(raw[name]))
        for field in self.fields.categorical:
            name = get_feature_column(field.name)
            encoded[name] = self.get_codes(field, raw[name])
        for field in self.fields.multi_valued:
            name = get_feature_column(field.name)
            texts, lengths = flatten_lists(raw[name])
            offsets = np.append(0, lengths.cumsum())
            encoded[name] = pa.ListArray.from_arrays(offsets, self.get_codes(field, texts))
        return encoded

    def get_vocabulary(self, field: CategoricalField) -> StringIndex:
        return self.vocabularies[field.source or field.name]

    def get_codes(
        self, field: CategoricalField, texts: pa.Array | pa.ChunkedArray
    ) -> NDArray[np.int32]:
        keys = field.spelling.normalize_texts(texts) if field.spelling else texts
        keys = hash_categories(keys, self.fields.hash_buckets)
        indices = self.get_vocabulary(field).find_indices(keys)
        if field.source:  # Only `gbdt` reads the codes of the source's rare values.
            indices = np.where(indices < field.kept_values, indices, np.int32(ABSENT))
        return indices - NULL  # NULL and ABSENT become MISSING and OTHER.


def flatten_lists(lists: pa.Array | pa.ChunkedArray) -> tuple[pa.ChunkedArray, NDArray[np.int64]]:
    """Return the values and the lengths of `lists`. An empty list counts as one null value."""
    lists = pa.chunked_array(lists if isinstance(lists, pa.ChunkedArray) else [lists])
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    padded_lengths = lengths.clip(min=1)
    is_valid = (lengths > 0).repeat(padded_lengths)
    indices = pa.array(is_valid.cumsum() - 1, mask=~is_valid)
    return pc.list_flatten(lists).take(indices), padded_lengths


def apply_signed_log(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return `sign(x) log(1 + |x|)`."""
    logs: NDArray[np.float64] = np.abs(values, dtype=np.float64)
    return np.copysign(np.log1p(logs, out=logs), values, out=logs)


def hash_categories(
    values: pa.Array | pa.ChunkedArray, bucket_count: int | None
) -> pa.Array | pa.ChunkedArray:
    """Return each value's bucket as a string, or `values` if `bucket_count` is None.

    Saved models depend on the hash function, which is the CRC-32 of the UTF-8 bytes.
    """
    if not bucket_count:
        return values
    encoded = values.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    texts = encoded.dictionary.fill_null("").cast(pa.binary()).to_numpy(zero_copy_only=False)
    buckets = np.fromiter(map(zlib.crc32, texts), np.uint32, len(texts)) % bucket_count
    keys = pa.array(buckets, mask=np.asarray(encoded.dictionary.is_null())).cast(pa.string())
    return pa.chunked_array([pa.DictionaryArray.from_arrays(encoded.indices, keys)])
