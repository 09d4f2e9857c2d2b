"""A cluster run gives the results of a local run, and uses KFP's cache."""

import numpy as np
import pandas as pd
import pytest

import ctrflow
from tests.support.ad_log import AD_LOG_COLUMNS, generate_days
from tests.support.cluster import ClusterRun, run_locally, wait_until, write_recipe
from tests.support.commands import run_ctrflow
from tests.support.steps import read_results

pytestmark = pytest.mark.cluster

METRIC_TOLERANCE = 2e-3
"""Allows for another CPU's rounding. On the same CPU the metrics are equal."""
UNCACHED_STEPS = ["close", "evaluate", "plan", "publish", "report"]
TEMPLATE_COLUMN = "price $$ $(HOME) {{workflow.name}}"
"""Kubernetes and Argo would substitute each of these in a pod's arguments."""


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file()}


def assert_matches_local_run(run, directory, metric):
    actual, expected = (read_results(directory / name) for name in ("cluster", "local"))
    assert actual[metric].to_dict() == pytest.approx(
        expected[metric].to_dict(), abs=METRIC_TOLERANCE
    )
    assert list_files(directory / "cluster") == list_files(directory / "local")
    assert run.get_statuses() == ("FINISHED", dict.fromkeys(expected.index, "FINISHED"))
    for name, child in run.get_mlflow_runs()[1].items():
        assert child.data.metrics[metric] == pytest.approx(actual[metric][name])


@pytest.mark.parametrize(
    ("recipe", "models", "metric"),
    [("demo-recommend", "two-tower,ease", "recall_at_20"), ("skills", "lr", "ndcg_at_5")],
)
def test_task_matches_a_local_run(cluster, tmp_path, recipe, models, metric):
    run = cluster.complete_run(tmp_path, recipe, "--models", models)
    run_locally(tmp_path, recipe, "--models", models)
    assert_matches_local_run(run, tmp_path, metric)


def test_criteo_from_a_bucket_matches_a_local_run(cluster, criteo, tmp_path):
    url = cluster.upload_file("criteo.tsv.gz", (criteo / "sample.tsv.gz").read_bytes())
    options = ["--data", url, "--models", "deepfm,lr"]
    run = cluster.complete_run(tmp_path, "criteo", *options, "--register", "clicks")
    run_locally(tmp_path, "criteo", *options)
    assert_matches_local_run(run, tmp_path, "auroc")
    assert run.get_mlflow_runs()[0].data.tags["registered_model"] == "models:/clicks/1"
    for step_name in ("report", "publish"):
        (pod,) = run.list_pods(step_name)
        assert not {"saved_model", "saved_models", "weights"} & pod.inputs["artifacts"].keys()
    assert "deepfm-d16-s0" in run.stdout


def test_tuned_variants_and_their_ensemble_match_a_local_run(cluster, tmp_path):
    """The second submission blends a new variant with a cached one."""
    rows = generate_rows(seed=7)
    data = {
        key: cluster.upload_file(f"{key}.csv", part.to_csv(index=False).encode())
        for key, part in (("path", rows[:1500]), ("test_path", rows[1500:]))
    }
    settings = {"data": data, "columns": {"numeric": [TEMPLATE_COLUMN]}, "tune": {"trials": 3}}
    recipe = write_recipe(tmp_path, **settings, dims=[4])
    cluster.complete_run(tmp_path, recipe, "--models", "dnn")
    run = cluster.complete_run(tmp_path, recipe, "--models", "lr,dnn,ensemble")
    assert len(run.list_pods("train")) == 1
    run_locally(tmp_path, recipe, "--models", "lr,dnn,ensemble")
    assert_matches_local_run(run, tmp_path, "auroc")
    variant_run = run.get_mlflow_runs()[1]["dnn-d4-s0"].info
    query = f"tags.`mlflow.parentRunId` = '{variant_run.run_id}'"
    assert len(cluster.mlflow.search_runs([variant_run.experiment_id], query)) == 3


def test_daily_run_continues_the_champion_refits_and_passes_the_gate(cluster, tmp_path):
    settings = {"columns": AD_LOG_COLUMNS, "split": {"by": "time"}, "models": ["fm"], "dims": [4]}
    recipe = write_recipe(tmp_path, **settings, register_as="ads")
    for day, options in enumerate([[], ["--set", "train.warm_start=models:/ads@champion"]]):
        rows = generate_days(day, 1, rows_per_day=4000).to_csv(index=False).encode()
        url = cluster.upload_file(f"ads-{day}.csv", rows)
        run = cluster.complete_run(tmp_path, recipe, "--data", url, *options)
    assert run.get_mlflow_runs()[1]["fm-d4-s0"].data.params["used.warm_start"] == "fm-d4-s0-refit"
    assert (tmp_path / "cluster/models/fm-d4-s0-refit/MLmodel").is_file()
    tags = cluster.mlflow.get_model_version_by_alias("ads", "champion").tags
    assert (tags["gate.champion_version"], tags["gate.decision"]) == ("1", "promoted")


def generate_rows(seed, row_count=2000):
    rng = np.random.default_rng(seed)
    prices = rng.normal(size=row_count)
    return pd.DataFrame({TEMPLATE_COLUMN: prices, "label": prices + rng.normal(size=row_count) > 0})


def upload_day(cluster, prefix, day, rows):
    cluster.upload_file(f"{prefix}/day_{day}.csv", rows.to_csv(index=False).encode())


def write_daily_recipe(cluster, directory, prefix, shards=1):
    data = {"path": f"{cluster.bucket_url}/{prefix}/", "shards": shards}
    return write_recipe(directory, data=data, columns={"numeric": [TEMPLATE_COLUMN]}, models=["lr"])


def test_cache_serves_unchanged_data_and_unchanged_shards(cluster, tmp_path):
    for day in range(3):
        upload_day(cluster, "sharded", day, generate_rows(day))
    recipe = write_daily_recipe(cluster, tmp_path, "sharded", shards=3)
    first_run = cluster.complete_run(tmp_path, recipe)
    executed_steps = first_run.list_executed_steps()
    assert [executed_steps.count(name) for name in ("read", "count", "encode")] == [3, 3, 3]
    run_locally(tmp_path, recipe)
    assert_matches_local_run(first_run, tmp_path, "auroc")

    # None of these settings changes a result.
    settings = {"resources": {"train": {"cpu": 0.5}}, "retries": 1}
    settings |= {"tracking_uri": f"http://{cluster.name}:5000/"}
    options = ["--set", "train.checkpoint_seconds=7"]
    cached_run = cluster.complete_run(tmp_path, recipe, *options, **settings)
    assert cached_run.list_executed_steps() == UNCACHED_STEPS
    assert_matches_local_run(cached_run, tmp_path, "auroc")
    assert cached_run.get_mlflow_runs()[1]["lr-s0"].data.tags["cached"] == "true"
    scores = ctrflow.load_model(tmp_path / "cluster").predict(generate_rows(9))["probability"]
    assert np.corrcoef(scores, generate_rows(9)[TEMPLATE_COLUMN])[0, 1] > 0.8

    upload_day(cluster, "sharded", 0, generate_rows(10, row_count=500))
    changed_run = cluster.complete_run(tmp_path, recipe)
    executed_steps = changed_run.list_executed_steps()
    assert (executed_steps.count("read"), executed_steps.count("train")) == (1, 1)
    assert read_results(tmp_path / "cluster")["train_rows"]["lr-s0"] == 4500 * 0.6


def test_each_occurrence_of_a_recurring_run_reads_the_current_data(cluster, tmp_path):
    upload_day(cluster, "daily", 0, generate_rows(0))
    recipe = write_daily_recipe(cluster, tmp_path, "daily")
    process = cluster.start_submit(tmp_path, recipe, "--cron", "* * * * *").wait_for_exit()
    assert (process.returncode, process.stderr) == (0, "")
    api, recurring_run_id = cluster.api, process.stdout.split("/")[-1].strip()
    experiment_id = api.get_recurring_run(recurring_run_id).experiment_id

    def find_occurrence(index):
        runs = api.list_runs(page_size=100, sort_by="created_at", experiment_id=experiment_id).runs
        occurrences = [run for run in runs or () if run.recurring_run_id == recurring_run_id]
        return occurrences[index] if index < len(occurrences) else None

    try:
        first_run = ClusterRun(cluster, wait_until(lambda: find_occurrence(0)).run_id)
        wait_until(lambda: first_run.list_pods("split"))
        upload_day(cluster, "daily", 1, generate_rows(1))
        wait_until(lambda: find_occurrence(1))
    finally:
        api.disable_recurring_run(recurring_run_id)  # Deleting it would delete the occurrences.
    for index, row_count in enumerate((2000, 4000)):
        run_id = find_occurrence(index).run_id
        wait_until(lambda: api.get_run(run_id).state in ("SUCCEEDED", "FAILED"))  # noqa: B023
        variables = {"MLFLOW_TRACKING_URI": cluster.tracking_uri}
        process = run_ctrflow(tmp_path, "fetch", run_id, "--out", "fetched", **variables)
        assert (process.returncode, process.stderr) == (0, "")
        assert read_results(tmp_path / "fetched")["train_rows"]["lr-s0"] == row_count * 0.6
    api.delete_recurring_run(recurring_run_id)
