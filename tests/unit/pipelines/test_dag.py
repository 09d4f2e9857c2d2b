"""The parts of the compiled spec from which a cluster computes cache keys."""

from google.protobuf.json_format import MessageToDict

from ctrflow.config.cluster import ClusterConfig
from ctrflow.pipelines.dag import build_cluster_pipeline


def compile_spec(task="classify", **options):
    return MessageToDict(build_cluster_pipeline(task, ClusterConfig(), **options).pipeline_spec)


def get_containers(spec):
    executors = spec["deploymentSpec"]["executors"]
    return {label.removeprefix("exec-"): value["container"] for label, value in executors.items()}


def test_train_and_evaluate_receive_only_the_task_and_their_field_of_the_item():
    steps = compile_spec("skills")["components"]["comp-for-loop-2"]["dag"]["tasks"]
    assert steps.keys() == {"train", "evaluate"}
    for name, step in steps.items():
        parameters = step["inputs"]["parameters"]
        assert parameters.keys() == {"task", "variant"} | (
            {"failed_run_id"} if name == "train" else set()
        )
        assert parameters["task"] == {"runtimeValue": {"constant": "skills"}}
        selector = parameters["variant"]["parameterExpressionSelector"]
        assert selector == f'parseJson(string_value)["{name}"]'


def test_settings_that_change_no_result_are_outside_the_cache_key():
    cluster = ClusterConfig(
        tracking_uri="http://mlflow",
        checkpoints="s3://a/b",
        retries=3,
        resources={"train": {"cpu": 7}},
    )
    pipeline = build_cluster_pipeline("classify", cluster, checkpoint_seconds=5.0)
    actual, expected = (
        get_containers(MessageToDict(pipeline.pipeline_spec)),
        get_containers(compile_spec()),
    )
    del actual["train"]["resources"], expected["train"]["resources"]
    assert actual == expected


def test_only_evaluate_handles_the_saved_models_on_a_cluster():
    steps = compile_spec()["components"]["comp-exit-handler-1"]["dag"]["tasks"]
    assert steps["report"]["inputs"]["artifacts"].keys() == {"profile", "evaluations"}
    assert steps["publish"]["inputs"]["artifacts"].keys() == {"profile", "folder"}


def test_tasks_share_their_components():
    assert get_containers(compile_spec("recommend")) == get_containers(compile_spec("classify"))
