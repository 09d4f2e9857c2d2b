"""The steps' behaviour in a pod, and `ctrflow fetch`, with the local runner in place of KFP."""

import pytest
import torch
from mlflow import MlflowClient

from tests.support.commands import run_ctrflow
from tests.support.steps import read_results

OPTIONS = ["--models", "fm,lr", "--dims", "4", "--set", "data.generated_rows=2000"]


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="the failure is a missing GPU")
def test_recorded_failure_is_fetched_and_is_not_served_from_the_cache(tmp_path):
    tracking = {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}
    pod = tracking | {"CTRFLOW_IN_POD": "true", "CTRFLOW_RETRIES": "0", "KFP_RETRY_INDEX": "0"}
    command = ["run", "demo", *OPTIONS, "--out", "local"]
    process = run_ctrflow(tmp_path, *command, CTRFLOW_REQUIRE_GPU="true", **pod)
    assert process.returncode == 1
    assert "finds no usable GPU" in read_results(tmp_path / "local")["error"]["fm-d4-s0"]

    client = MlflowClient(tracking["MLFLOW_TRACKING_URI"])
    (parent,) = client.search_runs(["1"], "attributes.run_name = 'demo'")
    run_key = parent.data.tags["ctrflow.run_key"]
    process = run_ctrflow(tmp_path, "fetch", run_key, "--out", "fetched", **tracking)
    assert (process.returncode, process.stderr) == (0, "")
    assert read_files(tmp_path / "fetched") == read_files(tmp_path / "local")
    process = run_ctrflow(tmp_path, "fetch", "unknown", "--out", "fetched", **tracking)
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)

    process = run_ctrflow(tmp_path, *command, **pod)
    assert (process.returncode, process.stderr) == (0, "")
    assert read_results(tmp_path / "local")["auroc"].notna().all()
    assert "cached" in next(line for line in process.stdout.splitlines() if "ok lr-s0" in line)
