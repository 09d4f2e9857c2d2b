import math

import numpy as np
import pyarrow as pa
import pytest

from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.training_reference import (
    RowSummary,
    TrainingReference,
    compute_stability_indices,
    select_new_rows,
)

MAX_HASH = 2**64 - 1


def select_rows(hashes, training_hashes, chance_match_rate=0.0, max_hash=MAX_HASH):
    reference = TrainingReference(
        histograms={}, row_count=1, max_hash=max_hash, chance_match_rate=chance_match_rate
    )
    return select_new_rows(
        np.array(hashes, np.uint64), np.array(training_hashes, np.uint64), reference
    )


def test_histograms_and_hashes_are_those_that_saved_models_hold():
    fields = Fields(
        numeric=[{"name": "x", "mean": 0, "deviation": 1, "knots": (0, 1, 2)}],
        categorical=[{"name": "a", "kept_values": 20}],
        multi_valued=[{"name": "tags", "kept_values": 5}],
    )
    encoded = {
        "x:x": np.array([0, 0.5, 5, np.nan], np.float32),
        "x:a": np.array([0, 2, 11, 12], np.int32),
        "x:tags": pa.array([[2, 3], [0], [3], [2]], pa.list_(pa.int32())),
    }
    summary = RowSummary.from_rows(fields, encoded, 4)
    assert summary.histograms == {
        "x": [1, 1, 1, 1],
        "a": [1, 1, 1, *[0] * 8, 1],
        "tags": [1, 0, 2, 2, *[0] * 8],
    }
    multiplier, expected = 0x9E3779B97F4A7C15, 0
    for value in (0x3F000000, 2, 0):  # The second row: the bits of 0.5, a code, a sum of codes.
        expected = (expected * multiplier + value) % 2**64
    expected = (expected + 1) * multiplier % 2**64
    assert summary.hashes[1] == expected ^ (expected >> 29)


def test_rare_coincidence_is_no_overlap_even_if_validation_rows_had_none():
    assert select_rows([1, 2, 3], [2]).tolist() == [True, False, True]
    assert select_rows(range(5000), range(5)).all()


def test_chance_matches_are_included_and_an_excess_is_excluded():
    assert select_rows(range(5000), range(1000), chance_match_rate=0.2).all()
    assert select_rows(range(5000), range(3000), chance_match_rate=0.2).sum() == 2000
    assert select_rows(range(5000), range(5000), chance_match_rate=0.9) is None


def test_overlap_with_a_sampled_reference_keeps_only_rows_that_were_checked():
    assert select_rows([1, 2, 30, 40], [2], max_hash=10).tolist() == [True, False, False, False]
    assert select_rows([1, 3, 30, 40], [2], max_hash=10).all()


def test_stability_index_matches_its_formula():
    indices = compute_stability_indices({"a": [799.5, 199.5, 0]}, {"a": [49.5, 49.5, 0]})
    assert indices["a"] == pytest.approx(0.3 * math.log(0.8 / 0.5) - 0.3 * math.log(0.2 / 0.5))
