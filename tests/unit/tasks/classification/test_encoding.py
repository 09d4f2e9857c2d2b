import zlib

import numpy as np
import pyarrow as pa
import pytest

from ctrflow.artifacts.manifest import read_summary
from ctrflow.data.io import partitions
from ctrflow.tasks.classification.encoding import OTHER, Encoder, NumericField, hash_categories
from ctrflow.tasks.classification.preprocessing import EncoderCard
from tests.support.steps import run_data_steps


def test_hashing_bounds_vocabulary_sizes_and_encodes_raw_values_consistently(log, tmp_path):
    texts = pa.array(["a", None, "値", "a"])
    crc = [str(zlib.crc32(text.encode()) % 1000) for text in ("a", "値")]
    assert hash_categories(texts, 1000).to_pylist() == [crc[0], None, crc[1], crc[0]]

    directory = run_data_steps(log, tmp_path, hash_buckets=16)
    fields = read_summary(directory / "encoder", EncoderCard).fields
    assert max(field.kept_values for field in fields.categorical_and_multi_valued) == 16
    stored = partitions.read_columns(directory / "encoded" / "test")
    raw = partitions.read_columns(directory / "sample")
    raw = raw.take(stored["row"]).to_pydict()
    columns = {name: pa.array(values) for name, values in raw.items()}
    codes = Encoder.load(fields, directory / "encoder").encode(columns)["x:C3"]
    assert codes.tolist() == stored["x:C3"].to_pylist()
    assert OTHER not in codes


@pytest.mark.parametrize("scale", [1, 0.5, 1e6, np.nan], ids=["small", "half", "large", "missing"])
@pytest.mark.parametrize("offset", [0, -7, 3])
def test_standardized_value_does_not_depend_on_the_other_rows(scale, offset):
    field = NumericField(name="x", mean=1, deviation=2, knots=(0, 1))
    values = (np.random.default_rng(0).poisson(5, 5000) * scale + offset).astype(np.float32)
    values[::7] = np.nan
    expected = np.concatenate([field.standardize_values(part) for part in np.split(values, 50)])
    assert np.array_equal(field.standardize_values(values), expected, equal_nan=True)
