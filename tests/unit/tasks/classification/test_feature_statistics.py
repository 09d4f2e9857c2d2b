import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io import partitions
from ctrflow.data.schema import SPLITS
from ctrflow.data.string_index import StringIndex
from ctrflow.tasks.classification import field_counts
from ctrflow.tasks.classification.encoding import MISSING, OTHER, Encoder, Fields
from ctrflow.tasks.classification.feature_statistics import (
    CoverageRates,
    fit_numeric,
    fit_vocabulary,
)
from ctrflow.tasks.classification.field_counts import count_categories, count_numbers
from ctrflow.tasks.classification.preprocessing import (
    Profile,
)
from tests.support.steps import run_data_steps


def make_column(values, dtype=None):
    return pa.chunked_array([values[:2], values[2:]], dtype)


def split_into_parts(values, splits):
    return [(values[rows], np.int8(splits)[rows]) for rows in (slice(1), slice(1, None))]


def count_parts(values, splits):
    return count_categories(split_into_parts(values, splits))


def test_numbers_are_log_transformed_and_standardized_on_training_rows():
    values = make_column([-3, 0, None, 7, 1000, None], pa.float32())
    field, rates = fit_numeric(
        "x", count_numbers(split_into_parts(values, [0, 0, 0, 0, 1, 2])), knot_count=3
    )
    logs = np.array([-math.log(4), 0, math.log(8), math.log(1001)])
    expected = (logs - logs[:3].mean()) / logs[:3].std()

    encoded = Encoder(Fields(numeric=[field], categorical=[]), {}).encode(pa.table({"x:x": values}))
    assert encoded["x:x"] == pytest.approx(np.insert(expected, [2, 4], np.nan), nan_ok=True)
    assert field.knots == pytest.approx(expected[:3])
    assert [rates[split].missing for split in SPLITS] == [0.25, 0, 1]


@pytest.mark.parametrize("value", [None, 0.1])
def test_null_or_constant_field_has_unit_deviation(value):
    values = make_column([value, value, value, 5, 6], pa.float32())
    field, _ = fit_numeric(
        "x", count_numbers(split_into_parts(values, [0, 0, 0, 1, 2])), knot_count=8
    )
    assert field.deviation == 1
    assert field.knots == pytest.approx((0, 1))


def test_missing_rare_and_unseen_categories_get_reserved_codes():
    values = make_column([*"bbaaacc", "rare", None, None, "new", "rare", "a", "new", "new", None])
    vocabulary, _, (rates,) = fit_vocabulary(
        [count_parts(values, np.repeat([0, 1, 2], [10, 4, 2]))], 2
    )
    assert vocabulary.to_pylist() == ["a", "b", "c"]
    assert rates == {
        "train": CoverageRates(missing=0.2, rare=0.1, unseen=0),
        "val": CoverageRates(missing=0, rare=0.25, unseen=0.5),
        "test": CoverageRates(missing=0.5, rare=0, unseen=0.5),
    }
    encoder = Encoder(
        Fields(numeric=[], categorical=[{"name": "x", "kept_values": 3}]),
        {"x": StringIndex(vocabulary)},
    )
    codes = encoder.encode(pa.table({"x:x": ["a", "c", "rare", "new", None]}))["x:x"]
    assert codes.tolist() == [2, 4, OTHER, OTHER, MISSING]


def test_multi_valued_field_is_counted_and_encoded_by_value():
    lists = make_column([["a", "b"], [], ["a", "rare"], ["b", "a"], ["new", "b"], None])
    vocabulary, _, (rates,) = fit_vocabulary([count_parts(lists, [0, 0, 0, 0, 1, 2])], 2)
    assert vocabulary.to_pylist() == ["a", "b"]
    assert (rates["train"].missing, rates["val"].unseen) == (1 / 7, 0.5)
    fields = Fields(numeric=[], categorical=[], multi_valued=[{"name": "x", "kept_values": 2}])
    codes = Encoder(fields, {"x": StringIndex(vocabulary)}).encode({"x:x": lists})["x:x"]
    assert codes.to_pylist() == [[2, 3], [MISSING], [2, OTHER], [3, 2], [OTHER, 3], [MISSING]]


def test_sequence_is_counted_with_its_source_and_has_separate_rates():
    splits = [0, 0, 1, 2]
    items = make_column(["a", "b", "c", "a"])
    histories = make_column([["b", "d", "d"], ["e"], ["a", "a", "d", "c"], ["b"]])
    columns = [count_parts(column, splits) for column in (items, histories)]
    vocabulary, _, (item_rates, history_rates) = fit_vocabulary(columns, 2)
    assert vocabulary.to_pylist() == ["b", "d"]
    assert item_rates["val"] == CoverageRates(missing=0, rare=0, unseen=1)
    assert history_rates["val"] == CoverageRates(missing=0, rare=0.5, unseen=0.25)


def test_null_field_has_an_empty_vocabulary():
    vocabulary, _, (rates,) = fit_vocabulary(
        [count_parts(make_column([None] * 3, pa.string()), [0, 1, 2])], 1
    )
    assert len(vocabulary) == 0
    assert rates["test"].missing == 1


@pytest.mark.parametrize("buckets", [None, 50])
def test_statistics_do_not_depend_on_how_they_are_merged(log, tmp_path, monkeypatch, buckets):
    expected = run_data_steps(log, tmp_path / "one_part", hash_buckets=buckets)
    monkeypatch.setattr(partitions, "PART_ROWS", 130)
    monkeypatch.setattr(field_counts, "MERGE_BATCH_SIZE", 1)
    actual = run_data_steps(log, tmp_path / "many_parts", hash_buckets=buckets)
    assert read_summary(actual / "profile", Profile) == read_summary(expected / "profile", Profile)
    for name in ("encoder/vocabularies.parquet", "encoded/val"):
        assert (
            pd.read_parquet(actual / name).to_json() == pd.read_parquet(expected / name).to_json()
        )
