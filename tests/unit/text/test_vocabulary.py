import pyarrow as pa

from ctrflow.text.vocabulary import Vocabulary


def test_vocabulary_orders_by_count_then_text_and_omits_unknown_words():
    word_lists = pa.array([["c", "b", "rare", "c"], None, ["a", "b", "a", "c"]])
    vocabulary = Vocabulary.fit(word_lists, max_size=10, min_count=2)
    assert vocabulary.words.to_pylist() == ["c", "a", "b"]
    assert vocabulary.encode(word_lists, width=3).tolist() == [[1, 3, 1], [0, 0, 0], [2, 3, 2]]
    assert Vocabulary.fit(word_lists, max_size=2).words.to_pylist() == ["c", "a"]
