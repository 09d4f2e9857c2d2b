import pytest

from ctrflow.errors import InputError
from ctrflow.training.device import Hardware
from ctrflow.training.memory_check import require_memory


def test_total_above_the_usable_limit_is_rejected_with_the_largest_remedy(monkeypatch):
    monkeypatch.setattr(Hardware, "get_memory_limit", lambda self: 20e9)
    estimates = {"reduce a": 5e9, "reduce b": 9e9, "reduce c": 6e9}
    require_memory(estimates, Hardware())
    with pytest.raises(InputError) as raised:
        require_memory(estimates, Hardware(), usable_fraction=0.8)
    expected = "estimated memory 20.0 GB exceeds the 16.0 GB limit of device 'cpu'; reduce b"
    assert str(raised.value) == expected
