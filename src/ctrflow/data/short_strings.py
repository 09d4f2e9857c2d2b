"""Hash strings of up to eight bytes as 64-bit words, several times as fast as Arrow hashes text.

A slot of a hash table holds one word, so that each operation is a few NumPy calls. Arrow handles
the few words that collide.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ctrflow.data.io.row_hashes import HASH_MULTIPLIER

type Words = NDArray[np.uint64]

WORD_BYTES = 8
WORD_MASKS = np.array([(1 << 8 * length) - 1 for length in range(WORD_BYTES + 1)], np.uint64)
"""By length."""
NULL_WORD = np.uint64(1 << 8)
"""No text packs to this, because its first byte is zero and its second is not."""


def encode_strings(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """As `column.dictionary_encode().combine_chunks()`, with the dictionary in any order."""
    if pa.types.is_dictionary(column.type) and column.num_chunks == 1:
        return column.chunk(0)
    if (words := pack_words(column)) is None:
        return column.dictionary_encode().combine_chunks()
    table = np.full(_count_slots(len(words) // 2), NULL_WORD)
    slots = _compute_slots(words, len(table))
    table[slots] = words
    # With the default mode, `take` checks bounds.
    collisions = np.flatnonzero(table.take(slots, mode="wrap") != words)
    collisions = collisions[words[collisions] != NULL_WORD]
    used_slots = np.flatnonzero(table != NULL_WORD)
    index_by_slot = np.zeros(len(table), np.int32)
    index_by_slot[used_slots] = np.arange(len(used_slots))
    indices = index_by_slot.take(slots, mode="wrap")
    overflow = pa.array(words[collisions]).dictionary_encode()
    indices[collisions] = len(used_slots) + overflow.indices.to_numpy()
    texts = _unpack_words(np.append(table[used_slots], overflow.dictionary.to_numpy()))
    mask = words == NULL_WORD if column.null_count else None
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=mask), texts, safe=False)


def get_entry_indices(encoded: pa.DictionaryArray) -> NDArray[np.intp]:
    """Return each row's index in the dictionary, or for a null the dictionary's length."""
    indices = encoded.indices
    filled = indices.fill_null(len(encoded.dictionary)) if indices.null_count else indices
    return np.array(filled.to_numpy(), np.intp)


class WordIndex:
    """A hash table that, unlike that of `pc.index_in`, is built once. It has at least one word."""

    def __init__(self, words: Words) -> None:
        self._words = words
        self._index_by_slot = np.zeros(_count_slots(2 * len(words)), np.int32)
        slots = _compute_slots(words, len(self._index_by_slot))
        self._index_by_slot[slots[::-1]] = np.arange(len(words))[::-1]
        self._collisions = np.flatnonzero(words[self._index_by_slot[slots]] != words)
        self._has_collision = np.zeros(len(self._index_by_slot), bool)
        self._has_collision[slots[self._collisions]] = True

    def find_indices(self, queries: Words) -> NDArray[np.int32]:
        """Return the first index of each of `queries`, or -1."""
        slots = _compute_slots(queries, len(self._index_by_slot))
        indices = self._index_by_slot.take(slots, mode="wrap")
        is_miss = self._words.take(indices, mode="wrap") != queries
        indices |= -is_miss.view(np.int8)
        misses = np.flatnonzero(is_miss & self._has_collision.take(slots, mode="wrap"))
        matches = pc.index_in(queries[misses], pa.array(self._words[self._collisions]))
        indices[misses] = np.append(self._collisions, -1)[matches.fill_null(-1).to_numpy()]
        return indices


def pack_words(texts: pa.Array | pa.ChunkedArray) -> Words | None:
    """Return each text's bytes, padded with zeros. None if one is too long, or has a zero byte."""
    if texts.type != pa.string():
        return None
    chunks = [np.empty(0, np.uint64)]
    for chunk in texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]:
        if (words := _pack_chunk(chunk)) is None:
            return None
        chunks.append(words)
    words = np.concatenate(chunks)
    if texts.null_count:
        np.putmask(words, np.asarray(texts.is_null()), NULL_WORD)
    return words


def get_content(texts: pa.Array) -> bytes:
    """Return the bytes of `texts`, without the rest of the array that it is a slice of."""
    _, offset_buffer, content = texts.buffers()
    if content is None or not len(texts):
        return b""
    offsets = memoryview(offset_buffer).cast("q" if texts.type == pa.large_string() else "i")
    return bytes(memoryview(content)[offsets[texts.offset] : offsets[texts.offset + len(texts)]])


def _count_slots(min_count: int) -> int:
    return 1 << max(min_count - 1, 1).bit_length()


def _compute_slots(words: Words, slot_count: int) -> NDArray[np.int64]:
    """`slot_count` is a power of two."""
    hashes = words * HASH_MULTIPLIER
    hashes >>= np.uint64(65 - slot_count.bit_length())
    return hashes.view(np.int64)


def _pack_chunk(texts: pa.Array) -> Words | None:
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)
    lengths = offsets[1:] - offsets[:-1]
    if lengths.max(initial=0) > WORD_BYTES:
        return None
    data = get_content(texts)
    if b"\0" in data:
        return None
    if len(data) == WORD_BYTES * len(texts):
        return np.frombuffer(data, np.uint64)
    windows = np.ndarray(len(data) + 1, "<u8", data + bytes(WORD_BYTES), strides=(1,))
    return windows[offsets[:-1] - offsets[0]] & WORD_MASKS.take(lengths)


def _unpack_words(words: Words) -> pa.Array:
    lengths = np.strings.str_len(words.view(f"S{WORD_BYTES}"))
    offsets, padded = np.append(0, lengths.cumsum()), words.view(np.uint8)
    buffers = map(pa.py_buffer, (offsets, padded[padded != 0]))
    return pa.LargeStringArray.from_buffers(len(words), *buffers).cast(pa.string())
