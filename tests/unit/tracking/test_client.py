import pytest

from ctrflow.tracking.client import TrackingError, get_redacted_tracking_uri, open_client


def test_pod_does_not_fall_back_to_the_embedded_store(monkeypatch):
    monkeypatch.setenv("CTRFLOW_IN_POD", "true")
    with pytest.raises(TrackingError, match="pods need an MLflow server"), open_client():
        pass


def test_redacted_uri_has_no_credentials(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://user:p@ss@mlflow.example/a@b")
    assert get_redacted_tracking_uri() == "https://mlflow.example/a@b"
