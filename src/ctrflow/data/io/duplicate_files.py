"""Reject a file whose rows are a copy of another file's, in any format or row order."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.config.data import normalize_column_name
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.row_hashes import mix_hashes
from ctrflow.errors import InputError

SIGNATURE_ROWS = 16
MIN_ROW_COUNT = 10
"""Smaller files can be equal by chance."""
MIN_REORDERED_DISTINCT_ROWS = 30
"""With fewer distinct rows, files can be equal apart from their order by chance."""
PROBE_COLUMNS = 3
NUMBER_PATTERN = r"^-?\d{1,15}(\.\d+)?(e[+-]?\d{1,2})?$"
FORMAT_NOISE_PATTERN = r"^(na|n/a|nan|null|none|\\n)$|([ t]00:00:00)?(\.0+)?(z|\+00:?00)?$"
"""Missing values, and the parts of a timestamp that some writers omit."""


class DuplicateDetector:
    """Compares two files in full only if their first rows or their label counts match."""

    def __init__(
        self,
        read: Callable[[Path, ColumnSelection], Iterator[RawBatch]],
        selection: ColumnSelection,
    ) -> None:
        self._read, self._selection = read, selection
        self._paths_by_signature: dict[object, list[Path]] = defaultdict(list)
        self._column_names: dict[Path, set[str]] = {}
        self._digests: dict[tuple[Path, tuple[str, ...]], tuple[bytes, int]] = {}

    def read_checked(self, path: Path) -> Iterator[RawBatch]:
        """Stream the file, and raise InputError once it proves to be a copy of an earlier one."""
        first_row_hashes: list[int] = []
        label_counts = Counter[object]()
        for batch in self._read(path, self._selection):
            if len(first_row_hashes) < SIGNATURE_ROWS and len(batch) and batch.columns:
                head = batch.slice_rows(slice(SIGNATURE_ROWS - len(first_row_hashes)))
                first_row_hashes += _hash_rows(
                    head, sorted(map(normalize_column_name, head.columns))
                ).tolist()
                if len(first_row_hashes) >= MIN_ROW_COUNT:
                    self._compare_candidates(path, tuple(first_row_hashes), min_distinct_rows=2)
            if label := self._selection.label:
                values, counts = _to_text(batch.columns[label]).value_counts().flatten()
                label_counts.update(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))
            yield batch
        if label_counts.total() >= MIN_REORDERED_DISTINCT_ROWS:
            signature = ("labels", *sorted(label_counts.values()))
            self._compare_candidates(path, signature, MIN_REORDERED_DISTINCT_ROWS)

    def _compare_candidates(self, path: Path, signature: object, min_distinct_rows: int) -> None:
        candidates = self._paths_by_signature[signature]
        for other_path in candidates:
            names = tuple(sorted(self._list_columns(path) & self._list_columns(other_path)))
            # A few columns distinguish most files, such as the parts of a stratified split.
            if all(
                self._hash_file(path, subset) == self._hash_file(other_path, subset)
                for subset in (names[:PROBE_COLUMNS], names)
            ) and (self._hash_file(path, names)[1] >= min_distinct_rows):
                raise InputError(
                    f"{other_path} and {path} have the same rows; remove one of them, "
                    "or select files with data.file or --file"
                )
        candidates.append(path)

    def _read_all_columns(self, path: Path) -> Iterator[RawBatch]:
        """Include the columns that are not selected, because an id may distinguish two files."""
        return filter(len, self._read(path, self._selection._replace(optional=None)))

    def _list_columns(self, path: Path) -> set[str]:
        if path not in self._column_names:
            first_batch = next(self._read_all_columns(path))
            self._column_names[path] = set(map(normalize_column_name, first_batch.columns))
        return self._column_names[path]

    def _hash_file(self, path: Path, names: tuple[str, ...]) -> tuple[bytes, int]:
        """Return a digest that ignores the row order, and the number of distinct rows."""
        if (path, names) not in self._digests:
            hashes = np.concatenate(
                [_hash_rows(batch, names) for batch in self._read_all_columns(path)]
            )
            hashes.sort()
            distinct_count = 1 + int(np.count_nonzero(np.diff(hashes)))
            self._digests[path, names] = hashlib.sha256(hashes.data).digest(), distinct_count
        return self._digests[path, names]


def _hash_rows(batch: RawBatch, names: Sequence[str]) -> NDArray[np.uint64]:
    """Hash the columns with these normalized `names`. Hashes are valid within one process."""
    columns = {normalize_column_name(name): column for name, column in batch.columns.items()}
    hashes = np.zeros(len(batch), np.uint64)
    for name in names:
        encoded = _to_text(columns[name]).fill_null("").dictionary_encode()
        values = _normalize_format(encoded.dictionary).to_pylist()
        value_hashes = np.fromiter(map(hash, values), np.int64, len(values))
        hashes = mix_hashes(hashes, value_hashes[encoded.indices.to_numpy()])
    return hashes


def _to_text(column: pa.Array) -> pa.Array:
    try:
        if pa.types.is_nested(column.type):
            return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
        return column.cast(pa.string())
    except pa.ArrowException:
        return pa.array(map(str, column.to_pylist()), pa.string())


def _normalize_format(text: pa.Array) -> pa.Array:
    """Return text that depends on the values, but not on the file's format."""
    text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    text = pc.replace_substring(text, ",", ".")
    text = pc.replace_substring_regex(text, FORMAT_NOISE_PATTERN, "", max_replacements=1)
    is_fraction = pc.and_(
        pc.match_substring_regex(text, NUMBER_PATTERN), pc.match_substring_regex(text, "[.e]")
    )
    # Writers round the last digits of a float differently.
    rounded = pc.round(pc.if_else(is_fraction, text, None).cast(pa.float64()), 6)
    return pc.coalesce(rounded.cast(pa.string()), text)
