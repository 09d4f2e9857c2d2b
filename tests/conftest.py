import os
from pathlib import Path

import pytest
import torch

from ctrflow.data.synthetic import generate_click_log, write_criteo
from tests.support.steps import run_data_steps

# These models are too small to gain from threads, and spin-waiting is slow on a busy machine.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
torch.set_num_threads(1)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is imported.


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch):
    """Unset the variables that would send tests to the developer's MLflow server or cache."""
    for name in ("MLFLOW_TRACKING_URI", "CTRFLOW_HOME", "CTRFLOW_RUN_KEY", "CTRFLOW_CHECKPOINTS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """3,000 generated rows in Criteo's format."""
    path = tmp_path_factory.mktemp("log") / "generated.tsv"
    write_criteo(generate_click_log(3000)[0], path)
    return path


@pytest.fixture(scope="session")
def encoded(log, tmp_path_factory):
    return run_data_steps(log, tmp_path_factory.mktemp("steps")) / "encoded"


@pytest.fixture(scope="session")
def criteo():
    directory = Path(os.environ.get("CTRFLOW_TEST_DATA", "")).absolute() / "criteo"
    if not directory.is_dir():
        pytest.skip("CTRFLOW_TEST_DATA names no directory with criteo/")
    return directory


def pytest_collection_modifyitems(items):
    """Run the slowest file first, so that the other xdist worker takes the remaining files."""
    items.sort(key=lambda item: item.path.name != "test_pipeline.py")
