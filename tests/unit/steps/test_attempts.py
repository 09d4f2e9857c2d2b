import pytest

from ctrflow.errors import InputError
from ctrflow.results.records import read_failure
from ctrflow.steps.attempts import run_attempt
from tests.support.results import make_key


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("CTRFLOW_RETRIES", "1")
    return [tmp_path / "weights", tmp_path / "scores"]


def test_error_is_raised_while_a_retry_remains(outputs, monkeypatch):
    monkeypatch.setenv("KFP_RETRY_INDEX", "0")
    with pytest.raises(ZeroDivisionError):
        run_attempt("train", lambda: 1 / 0, make_key("fm"), outputs)
    assert not any(path.exists() for path in outputs)


@pytest.mark.parametrize(
    ("error", "message"), [(InputError("no GPU"), "no GPU"), (OSError("a\n b"), "OSError: a b")]
)
def test_error_of_the_last_attempt_replaces_the_outputs(outputs, monkeypatch, error, message):
    def write_and_raise():
        (outputs[0] / "partial").mkdir(parents=True)
        raise error

    monkeypatch.setenv("KFP_RETRY_INDEX", "1")
    run_attempt("train", write_and_raise, make_key("fm"), outputs)
    assert [read_failure(path).error for path in outputs] == [message, message]
    assert not (outputs[0] / "partial").exists()


def test_extra_attempt_records_a_kill_without_running_the_step(outputs, monkeypatch):
    monkeypatch.setenv("KFP_RETRY_INDEX", "2")
    run_attempt("evaluate", pytest.fail, make_key("fm"), outputs)
    assert "increase cluster.resources.evaluate.memory" in read_failure(outputs[0]).error
