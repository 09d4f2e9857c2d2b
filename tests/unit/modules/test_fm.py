from ctrflow.modules.fm import FM
from tests.support.layers import assert_matches_reference
from tests.support.reference import compute_fm


def test_fm_matches_reference():
    assert_matches_reference(compute_fm, FM(), field_count=6)
