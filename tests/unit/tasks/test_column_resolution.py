"""A recipe and its resolved copy have the same source, and so the same cache keys."""

import pyarrow as pa
import pytest

from ctrflow.config.data import Columns
from ctrflow.data.io.timestamp_parser import read_seconds, resolve_streamed_time_settings
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import validate_recipe
from ctrflow.tasks.registry import get_task

COLUMNS = {
    "classify": {"label": "label", "numeric": ["score"], "time": "day"},
    "recommend": {"user": "user", "item": "item", "rating": "score", "time": "day"},
}


def fingerprint_source(settings):
    recipe = validate_recipe(settings)
    return get_task(recipe.task).fingerprint_source(recipe)


@pytest.mark.parametrize("task", COLUMNS)
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["1/2/26", "13/2/26"], {"time_format": "%d/%m/%y"}),
        (["1767225600000", "1767225601000"], {"time_unit": "ms"}),
    ],
)
def test_inferred_and_explicit_settings_give_the_same_source(tmp_path, task, times, expected):
    path = tmp_path / "log.csv"
    rows = [f"{index};u;i{index};1,5;{time}" for index, time in enumerate(times)]
    path.write_text("\n".join(["label;user;item;score;day", *rows]))
    explicit = COLUMNS[task] | expected | {"delimiter": ";", "decimal": ","}
    first, second = (
        fingerprint_source({"task": task, "data": {"path": str(path)}, "columns": columns})
        for columns in (COLUMNS[task], explicit)
    )
    assert first == second


def test_postings_dialect_is_resolved(tmp_path):
    (tmp_path / "postings.csv").write_text("posting;title;text\n1;Analyst;SQL\n")
    for name in ("skills", "members", "labels"):
        (tmp_path / f"{name}.csv").touch()
    settings = {"task": "skills", "data": {"path": str(tmp_path)}}
    assert fingerprint_source(settings).columns.delimiter == ";"


def test_generated_data_ignores_an_explicit_dialect():
    first, second = (
        fingerprint_source({"data": {"generated_rows": 100}, "columns": columns})
        for columns in ({}, {"delimiter": "\t"})
    )
    assert first == second


def test_two_digit_year_position_is_inferred_from_all_batches():
    batches = [pa.array([text]) for text in ("26/01/13", "26/01/20", "26/01/28")]
    assert resolve_streamed_time_settings(Columns(), batches).time_format == "%y/%m/%d"


def test_mixed_units_are_rejected_when_the_first_batch_has_one_unit():
    times = pa.chunked_array([["1767225600"], ["1767225601000"]])
    unit = resolve_streamed_time_settings(Columns(), times.chunks).time_unit
    with pytest.raises(InputError, match="mix units"):
        read_seconds(times, [0, 1], "time", None, unit)
