import pytest

from ctrflow.modules.cin import MAX_CHUNK_PRODUCTS, FoldedCIN, NormalizedCIN
from tests.support.layers import assert_matches_reference
from tests.support.reference import compute_cin


@pytest.fixture(autouse=True, params=[100, 1 << 21])
def max_chunk_products(request, monkeypatch):
    monkeypatch.setitem(MAX_CHUNK_PRODUCTS, "cpu", request.param)


@pytest.mark.parametrize("field_count", [2, 4, 5])
@pytest.mark.parametrize("sizes", [[3], [3, 2], [3, 2, 4], [2, 3, 2, 3], [2, 3, 4, 3, 2]], ids=len)
def test_folded_cin_matches_reference(field_count, sizes):
    assert_matches_reference(compute_cin, FoldedCIN(field_count, sizes), field_count)


@pytest.mark.parametrize("field_count", [4, 5])
def test_normalized_cin_matches_reference(field_count):
    assert_matches_reference(compute_cin, NormalizedCIN(field_count, 3, [3, 2, 4]), field_count)
