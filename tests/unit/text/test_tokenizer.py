import numpy as np
import pyarrow as pa
import pytest

from ctrflow.text.tokenizer import split_words, tokenize


@pytest.mark.parametrize("space", [" ", "\xa0", "\u3000"])
def test_tokenize_numbers_sentences_paragraphs_and_texts(space):
    tokens = tokenize(pa.array(["a Node.js b. c\r\nd\r\n\r\ne".replace(" ", space), None, "f"]))
    indices = [tokens.ids.tolist().index(tokens.vocabulary.index(word)) for word in "abcdef"]
    assert np.sign(np.diff(tokens.sentence_indices[indices])).tolist() == [0, 1, 1, 1, 1]
    assert np.sign(np.diff(tokens.paragraph_indices[indices])).tolist() == [0, 0, 0, 1, 1]
    assert tokens.text_indices[indices].tolist() == [0, 0, 0, 0, 0, 2]


def test_take_texts_equals_tokenizing_those_texts():
    texts = pa.array(["a b", "c\nd. b", None, "e", "- f\n- c"])
    actual = tokenize(texts).take_texts(np.array([1, 2, 4]))
    expected = tokenize(texts.take([1, 2, 4]))
    assert sorted(actual.vocabulary) == sorted(expected.vocabulary)
    assert [actual.vocabulary[index] for index in actual.ids] == [
        expected.vocabulary[index] for index in expected.ids
    ]
    assert actual.text_indices.tolist() == expected.text_indices.tolist()
    assert actual.is_wrap.tolist() == expected.is_wrap.tolist()


def test_split_words_handles_any_script():
    actual = split_words(pa.array(["Café  CRÈME, 4x", "赤い靴 신발", None, " -- "])).to_pylist()
    assert actual == [["café", "crème", "4x"], [*"赤い靴", "신발"], [], []]


def test_split_words_can_treat_digits_as_separators():
    assert split_words(pa.array(["a1b 22"]), include_digits=False).to_pylist() == [["a", "b"]]


def test_words_and_terms_differ_in_case_and_punctuation():
    texts = pa.array(["C++ and .NET, R&D"])
    tokens = tokenize(texts)
    assert [tokens.vocabulary[index] for index in tokens.ids] == [
        "C++",
        "and",
        ".NET",
        ",",
        "R&D",
        "¶",
    ]
    assert split_words(texts).to_pylist() == [["c", "and", "net", "r", "d"]]
