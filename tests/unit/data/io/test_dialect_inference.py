"""The dialect of the training data is stored, and applies to later input."""

import pytest

from ctrflow.config.data import Columns, SampleConfig
from ctrflow.data.feature_reader import FeatureReader
from ctrflow.data.io.dialect_inference import resolve_dialect
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.data.io.partitions import read_column
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.sampling import write_sample
from ctrflow.tasks.recipe_loader import validate_recipe
from ctrflow.tasks.registry import get_task
from tests.support.shards import write_shards
from tests.support.tables import write_files


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("site;price\na;1.234\n", [1234]),
        ("site;price\na;1,234\n", [1.234]),
        ("site,price\na,1.234\n", [1.234]),
        ("site;price\na;1.234\nb;0.5\n", [1.234, 0.5]),
        ([{"price": "1.234"}, {"price": "1,234"}], [1234, 1.234]),
        ([{"price": 1.234}, {"price": 2}, {"price": "1.234"}], [1.234, 2, 1234]),
    ],
)
def test_stored_dialect_applies_unless_data_is_clearly_in_another(tmp_path, rows, expected):
    (tmp_path / "train.csv").write_text("label;price\n1;0,5\n")
    columns = Columns(numeric=["price"])
    columns = resolve_dialect(
        columns, [tmp_path / "train.csv"], FeatureReader(columns).select_columns(True)
    )
    assert (columns.delimiter, columns.decimal) == (";", ",")
    selection = FeatureReader(columns).select_columns(labelled=False)
    if isinstance(rows, str):
        (tmp_path / "new.csv").write_text(rows)
        (batch,) = read_raw_batches([tmp_path / "new.csv"], selection)
    else:
        (batch,) = read_in_memory(rows, selection)
    assert batch.read_numbers(["price"])[0].to_pylist() == pytest.approx(expected)


@pytest.mark.parametrize("shard_count", [1, 2])
def test_dialect_of_one_file_applies_to_all_shards_and_is_stored(tmp_path, shard_count):
    write_files(tmp_path, {"log/a": "label;price\n1;7\n0;0,5\n", "log/b": "label;price\n1;1.234\n"})
    data = {"path": str(tmp_path / "log"), "shards": shard_count}
    recipe = validate_recipe({"data": data, "columns": {"numeric": ["price"]}})
    source = get_task(recipe.task).fingerprint_source(recipe)
    shards = [path / "rows" for path in write_shards(source, tmp_path) if source.shards]
    summary = write_sample(source, SampleConfig(), tmp_path / "sample", shards)
    assert read_column(tmp_path / "sample", "x:price").to_pylist() == [7, 0.5, 1234]
    resolved = recipe.with_resolved_columns(summary.columns).columns
    assert (resolved.delimiter, resolved.decimal) == (";", ",")
