import numpy as np
import pytest

from tests.support.market import SKILLS, find_skills, tag_posting


@pytest.mark.parametrize("separator", ["\n", " \r\n  ", "-\n", "<br>", "<br/>\n", "\n<i></i>"])
def test_line_wrap_inside_a_name_changes_nothing(separator):
    actual, expected = (
        tag_posting(f"Use Machine{space}Learning, SQL. Go") for space in (separator, " ")
    )
    assert np.array_equal(actual.mentions, expected.mentions)
    assert np.array_equal(actual.tokens.sentence_indices, expected.tokens.sentence_indices)


@pytest.mark.parametrize(
    "separator", ["\n\n", "\r\n\r\n", "\n- ", "\n-", "\n• ", "</li><li>", "</p><p>", "<br><br>"]
)
def test_name_does_not_continue_into_another_item_or_paragraph(separator):
    assert find_skills(f"Machine{separator}Learning") == []


def test_name_does_not_continue_into_another_column():
    assert find_skills("Learning", title="Machine") == []


def test_mentions_are_counted_by_candidate_and_text_column():
    tagged = tag_posting("SQL, Java and SQL", title="SQL")
    assert [SKILLS[index] for index in tagged.candidates[1]] == ["Java", "SQL"]
    assert tagged.count_mentions().tolist() == [[0, 1], [1, 2]]
    assert tagged.max_pool_mentions(np.array([np.nan, 3, 5, 2])).tolist() == [5, 3]
