import random

import pyarrow as pa
import pytest

from ctrflow.tasks.skills.phrase_matcher import PhraseMatcher
from ctrflow.text.tokenizer import tokenize
from tests.support.market import SKILLS, TAGGER

PHRASES = [
    *("C", "C++", "C#", ".NET", "R", "Go", "R&D", "Node.js", "Java", "Power BI", "e-commerce"),
    *("learning", "machine learning", "deep machine learning theory", "파이썬", "機械学習"),
]


def match_phrases(phrases, *texts):
    matches = PhraseMatcher(phrases, range(len(phrases))).find_matches(tokenize(pa.array(texts)))
    return [phrases[index] for index in matches.values]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C/C++, C#.NET or c++11 (.net); then C.", ["C", "C++", "C#", ".NET", "C++", ".NET", "C"]),
        ("R, or R&D with C-level people. We go far with Go, or r.", ["R", "R&D", "Go"]),
        ("JavaScript, example.net and JAVA's node.js", ["Java", "Node.js"]),
        (
            "Machine-Learning, deep machine  learning; learning",
            [*["machine learning"] * 2, "learning"],
        ),
        ("a machine. Learning power bi for eCommerce", ["learning", "Power BI", "e-commerce"]),
        ("파이썬을 쓰고 Java와 機械学習を", ["파이썬", "Java", "機械学習"]),
        ("", []),
    ],
)
def test_matching_handles_case_punctuation_and_scripts(text, expected):
    assert match_phrases(PHRASES, text) == expected


@pytest.mark.parametrize("seed", range(20))
def test_matching_equals_brute_force_longest_match(seed):
    rng, words = random.Random(seed), ["one", "two", "six"]
    phrases = list({" ".join(rng.choices(words, k=rng.randint(1, 4))): None for _ in range(6)})
    texts, expected = [rng.choices([*words, "ten"], k=rng.randint(0, 12)) for _ in range(5)], []
    for text in texts:
        spans = [
            (start, end)
            for start in range(13)
            for end in range(start + 1, len(text) + 1)
            if " ".join(text[start:end]) in phrases
        ]
        outermost = (
            span
            for span in spans
            if not any(
                other != span and other[0] <= span[0] and span[1] <= other[1] for other in spans
            )
        )
        expected += [" ".join(text[start:end]) for start, end in outermost]
    assert match_phrases(phrases, *map(" ".join, texts)) == expected


def test_skill_names_in_tables_are_normalized_like_postings():
    names = pa.array(["Research &amp; Development", "<b>SQL</b>", "Java™", "PHP.", "Go to market"])
    expected = [SKILLS.index(name) for name in ("Research & Development", "SQL", "Java", "PHP")]
    assert TAGGER.matcher.match_exactly(names).tolist() == [*expected, -1]
