import numpy as np
import pyarrow as pa
import pytest

from ctrflow.data.short_strings import WordIndex, encode_strings


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("alphabet", "lengths"),
    [
        ("ab", [8]),
        ("ab", [0, 8]),
        ("abc ", range(9)),
        ("aü", range(5)),
        ("a\0", range(4)),
        ("ab", range(11)),
    ],
    ids=["fixed width", "with empty", "short", "non-ASCII", "zero byte", "long"],
)
def test_dictionary_has_each_text_once_and_decodes_to_the_column(seed, alphabet, lengths):
    rng = np.random.default_rng(seed)
    texts = [
        "".join(alphabet[i] for i in rng.integers(len(alphabet), size=n))
        for n in rng.choice(lengths, 300)
    ]
    array = pa.array(texts, mask=rng.random(300) < 0.1 * seed)
    column = pa.chunked_array([array[5:90], array[:0], pa.nulls(seed, pa.string()), array[90:]])
    actual = encode_strings(column)
    actual.validate(full=True)
    assert actual.to_pylist() == column.to_pylist()
    assert sorted(actual.dictionary.to_pylist()) == sorted(set(column.drop_null().to_pylist()))


def test_dictionary_of_over_16_megabytes_is_one_array():
    """`pa.array` divides a NumPy array of that many bytes into chunks."""
    texts = pa.array(np.arange(10_000_000, 12_200_000)).cast(pa.string())
    assert encode_strings(pa.chunked_array([texts])).dictionary.sort().equals(texts)


@pytest.mark.parametrize("word_count", [1, 2, 3, 100, 5000])
def test_word_index_finds_the_first_occurrence_of_each_word(word_count):
    rng = np.random.default_rng(word_count)
    candidates = rng.integers(2**64, size=2 * word_count, dtype=np.uint64)
    words = rng.choice(candidates, word_count)
    first_indices = {word: index for index, word in reversed([*enumerate(words.tolist())])}
    expected = [first_indices.get(word, -1) for word in candidates.tolist()]
    assert WordIndex(words).find_indices(candidates).tolist() == expected
