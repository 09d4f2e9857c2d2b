"""Complete MLflow model directories saved by 0.3.0, whose loader imports the installed package."""

import sys

import mlflow.pyfunc
import pandas as pd
import pytest

from tests.support.paths import STORED

LOADER_MODULE = "ctrflow_loader"


@pytest.fixture
def isolated_imports(monkeypatch):
    """MLflow imports every model's loader under one name, and extends `sys.path` to do so."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, LOADER_MODULE, raising=False)
    yield
    sys.modules.pop(LOADER_MODULE, None)


@pytest.mark.parametrize("directory", sorted(STORED.glob("*-mlflow/*")), ids=lambda path: path.name)
def test_pyfunc_gives_stored_outputs(directory, isolated_imports):
    model = mlflow.pyfunc.load_model(str(directory / "model"))
    assert sys.modules[LOADER_MODULE].__file__.startswith(str(directory))
    assert "ctrflow.zip" not in sys.modules["ctrflow.loading"].__file__
    actual = model.predict(pd.read_parquet(directory / "rows.parquet"))
    pd.testing.assert_frame_equal(actual, pd.read_parquet(directory / "outputs.parquet"), atol=1e-5)
