import pytest

from ctrflow.errors import InputError
from ctrflow.steps import termination


def test_error_is_written_only_in_a_pod(tmp_path, monkeypatch):
    monkeypatch.setattr(termination, "TERMINATION_LOG", path := tmp_path / "log")
    with pytest.raises(InputError), termination.write_termination_message():
        raise InputError("too few rows")
    assert not path.exists()
    monkeypatch.setenv("CTRFLOW_IN_POD", "true")
    with pytest.raises(InputError), termination.write_termination_message():
        raise InputError("too few rows")
    assert path.read_text() == "too few rows"
