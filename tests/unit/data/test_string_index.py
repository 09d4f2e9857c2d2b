import numpy as np
import pyarrow as pa
import pytest

from ctrflow.data.string_index import ABSENT, NULL, StringIndex


@pytest.mark.parametrize("count", [1, 5, 500])
def test_find_indices_agrees_with_list_index_for_any_query_count(count):
    rng = np.random.default_rng(count)
    values = [f"é{number}" for number in rng.permutation(1000)]
    index = StringIndex(pa.array(values))
    for text in (values[3], "", "a", "ü", "over eight bytes", f"{values[3]}\0", None):
        texts = [text, *rng.choice(values, count - 1)]
        expected = [
            values.index(query) if query in values else NULL if query is None else ABSENT
            for query in texts
        ]
        assert index.find_indices(pa.array(texts, pa.string())).tolist() == expected
