"""Validating a recipe for a cluster, and the structure of its compiled spec."""

import json
import re

import pytest

from ctrflow.errors import InputError
from ctrflow.runners.compiler import compile_recipe
from ctrflow.steps.parameters import limit_cluster_shards
from ctrflow.tasks.recipe_loader import parse_recipe
from tests.support.compiled_pipeline import (
    CLUSTER_RECIPE,
    CompiledPipeline,
    load_cluster_recipe,
    write_cluster_recipe,
)


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compiled")
    recipe = load_cluster_recipe(write_cluster_recipe(directory), "train.checkpoint_seconds=7")
    return CompiledPipeline(recipe, directory)


@pytest.mark.parametrize(("name", "task"), [("demo-recommend", "recommend"), ("skills", "skills")])
def test_all_tasks_compile_to_the_same_components(pipeline, tmp_path, name, task):
    recipe = load_cluster_recipe(name, "cluster.tracking_uri=http://mlflow")
    other = CompiledPipeline(recipe, tmp_path)
    assert other.spec["pipelineInfo"]["name"] == f"ctrflow-{task}"
    assert other.tasks.keys() == pipeline.tasks.keys() - {"ensemble"}
    for step_name in ("sample", "split", "preprocess", "train", "evaluate"):
        assert other.containers[step_name]["command"] == pipeline.containers[step_name]["command"]
        parameters = other.tasks[step_name]["inputs"]["parameters"]
        assert parameters["task"] == {"runtimeValue": {"constant": task}}


def test_data_is_hashed_by_an_uncached_step(pipeline):
    uncached = {name for name in pipeline.containers if not pipeline.tasks[name]["cachingOptions"]}
    assert uncached == {"plan", "evaluate", "ensemble", "publish", "close"}
    source = pipeline.tasks["sample"]["inputs"]["parameters"]["source"]["taskOutputParameter"]
    assert source == {"producerTask": "plan", "outputParameterKey": "source"}


def test_run_key_and_checkpoint_interval_are_outside_the_cache_key(pipeline):
    assert "CTRFLOW_RUN_KEY" in [
        entry["name"] for entry in pipeline.pods["train"]["fieldPathAsEnv"]
    ]
    assert float(pipeline.get_uncached_variables("train")["CTRFLOW_CHECKPOINT_SECONDS"]) == 7


def test_steps_install_no_packages(pipeline):
    assert "pip install" not in json.dumps(pipeline.containers)


def test_recipe_is_the_default_of_the_pipeline_parameter(pipeline):
    default = pipeline.spec["root"]["inputDefinitions"]["parameters"]["recipe"]["defaultValue"]
    assert parse_recipe(default).data.path == "s3://logs/train.txt.gz"


def test_close_is_an_exit_task(pipeline):
    assert pipeline.tasks["close"]["triggerPolicy"] == {"strategy": "ALL_UPSTREAM_TASKS_COMPLETED"}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("cluster.checkpoints=/tmp/a", "/tmp/a is on this machine"),
        ("train.processes=2", "train.processes=2 exceeds cluster.gpu.count=1"),
    ],
)
def test_rejects_settings_that_a_train_pod_cannot_use(tmp_path, assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_cluster_recipe(write_cluster_recipe(tmp_path), assignment)


def test_rejects_local_word_vectors():
    with pytest.raises(InputError, match=r"glove\.txt is on this machine"):
        load_cluster_recipe("demo-reviews", "data.word_vectors=glove.txt")


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["data.path=train.txt"], "train.txt is on this machine"),
        (["data.path=/data/../home/log", "cluster.volume.claim=logs"], "is on this machine"),
        (["data.path=/database/log", "cluster.volume.claim=logs"], "is on this machine"),
        (["data.path=http://localhost:8000/log"], "is on this machine"),
        (["data.path=https://host.example/log?signature=hunter2"], "a login or a query"),
        (["data.path=s3://key:hunter2@logs/log"], "a login or a query"),
        (["cluster.tracking_uri=http://127.0.0.1:5000"], "reachable only from this machine"),
        (["cluster.tracking_uri=http://[::1]:5000"], "reachable only from this machine"),
        (["cluster.tracking_uri=sqlite:///mlflow.db"], "reachable only from this machine"),
        (["cluster.tracking_uri=https://me:hunter2@mlflow.example"], "a login or a query"),
        (["cluster.mlflow_secret={name: a, keys: [TOKEN=hunter2]}"], "does not have the form"),
        (
            ["models=[fm]", "dims=[4]", "seeds=51"],
            "51 variants, and the limit on a cluster is 50",
        ),
        ([f"columns.numeric={[f'{i:060}' for i in range(1000)]}"], "the recipe takes"),
        (["train.device=cuda"], "cluster.gpu.count is 0"),
    ],
)
def test_rejects_unreachable_locations_and_inline_credentials(assignments, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        load_cluster_recipe("demo", *assignments)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("seeds", "shards", "expected"), [(5, 80, 30), (5, 4, 4), (50, 4, 1)])
def test_shards_are_limited_to_what_fits_beside_the_variants(seeds, shards, expected):
    data = f"data={{path: 's3://logs/', shards: {shards}}}"
    recipe = load_cluster_recipe("demo", data, "models=[fm]", "dims=[4]", f"seeds={seeds}")
    assert limit_cluster_shards(recipe).data.shards == expected


def test_accepts_a_volume_path_and_a_tracking_uri_from_the_environment(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://mlflow.example")
    recipe = load_cluster_recipe("criteo", "data.path=/data/train.txt", "cluster.volume.claim=logs")
    assert recipe.cluster.tracking_uri == "https://mlflow.example"


def test_compile_overwrites_a_pipeline_but_not_another_file(tmp_path):
    for _ in range(2):
        compile_recipe(load_cluster_recipe("demo"), tmp_path / "pipeline.yaml")
    recipe_path = write_cluster_recipe(tmp_path)
    with pytest.raises(InputError, match="is not a compiled pipeline"):
        compile_recipe(load_cluster_recipe("demo"), recipe_path)
    assert recipe_path.read_text() == CLUSTER_RECIPE
