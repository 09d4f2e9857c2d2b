import numpy as np
import pyarrow as pa
import pytest

from ctrflow.tasks.skills.packed_tokens import PackedTokens
from tests.support.market import TAGGER

POSTINGS = pa.table(
    {
        "title": ["Java developer", None, "数据 Machine\nLearning", "Baker", "\nR"],
        "text": [
            "SQL and\nPython. Microsoft\nExcel!\n\n- C++\n- C#",
            "Research & Development\nin Go",
            None,
            "No listed skill.",
            " ".join(f"word{index}" for index in range(300)) + " ASP.NET",
        ],
    }
)


def list_contents(tagged):
    tokens = tagged.tokens
    words = [tokens.vocabulary[token_id] for token_id in tokens.ids]
    arrays = (*tokens[2:], *tagged.mentions)
    return [tagged.postings.to_pylist(), words, *(array.tolist() for array in arrays)]


@pytest.mark.parametrize("indices", [[0, 1, 2, 3, 4], [1, 2, 4], [0], [3]])
def test_saved_tokens_equal_those_of_tagging_the_selected_postings(tmp_path, indices):
    is_selected = np.isin(np.arange(len(POSTINGS)), indices).repeat(2)
    packed = PackedTokens.from_tagged(TAGGER.tag_postings(POSTINGS))
    packed.filter_texts(is_selected).save(tmp_path / "tokens")
    selected = POSTINGS.take(indices)
    actual = PackedTokens.load(tmp_path / "tokens").to_tagged(
        pa.concat_tables([selected, POSTINGS]), text_column_count=2
    )
    assert list_contents(actual) == list_contents(TAGGER.tag_postings(selected))
