import pytest

from ctrflow.errors import InputError
from tests.support.market import SkillsPipeline

TABLES = {
    "postings": {
        "Posting": ["a", "b"],
        "Title": ["R user", None],
        "Text": ["cpp, C#\nand SQL", "SQL"],
    },
    "skills": {
        "skill": ["R", "C++", "C#", "SQL", "Java"],
        "aliases": [None, "cpp|C plus plus", *[None] * 3],
    },
    "members": {"skills": ["r|sql", "baking"], "cohort": ["x", None]},
    "labels": {
        "posting": list("aaaz"),
        "skill": ["c++", "sql", "Java", "R"],
        "label": ["yes", "no", "1", "1"],
    },
    "applicants": {
        "posting": list("aaaaab"),
        "skills": ["SQL|r|R", "sql|CPP", "SQL|R", "sql", "C#", "SQL"],
        "passed": [1, 1, 1, 1, 0, 1],
    },
}


@pytest.mark.parametrize(
    ("omitted_table", "expected"),
    [
        ("applicants", {"C++": 1, "SQL": 0}),
        ("labels", {"R": 1, "C#": 0, "SQL": 1}),
        ("neither", {"R": 1, "C++": 1, "C#": 0, "SQL": 0}),
    ],
)
def test_labels_come_from_the_existing_tables(tmp_path, omitted_table, expected):
    rows = SkillsPipeline(
        {name: table for name, table in TABLES.items() if name != omitted_table}, tmp_path
    ).read_labelled_rows()
    assert set(rows["posting"]) == {"a"}
    assert dict(zip(rows["skill"], rows["label"], strict=True)) == expected


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (
            "labels",
            {"skill": ["cpp", "C++", "R", "R"]},
            r"conflicting labels .* for skill 'cpp' in posting 'a'",
        ),
        (
            "labels",
            {"posting": list("zzzz")},
            "0 are labelled negative and 0 positive; both classes are required",
        ),
        ("postings", {"Posting": ["a", "a"]}, "the key 'a' is not unique"),
        ("members", {"skills": ["r;sql", "x"]}, "no member has a listed skill"),
    ],
)
def test_inconsistent_tables_are_rejected(tmp_path, name, changes, message):
    with pytest.raises(InputError, match=message):
        SkillsPipeline(
            TABLES | {name: TABLES[name] | changes}, tmp_path, {"sample.labels": "poster"}
        )
