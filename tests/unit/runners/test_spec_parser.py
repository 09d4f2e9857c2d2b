"""The KFP features that the local runner accepts and rejects."""

import pytest
from kfp import dsl

from ctrflow.components import step
from ctrflow.pipelines.dag import build_local_pipeline
from ctrflow.runners.spec_parser import UnsupportedFeatureError, iterate_steps, parse_pipeline


@step
def echo_text(text: str) -> str:
    return text


def declare_condition(text: str):
    with dsl.If(text == "x"):
        echo_text(text=text)


def declare_retry(text: str):
    echo_text(text=text).set_retry(2)


def declare_formatted_input(text: str):
    echo_text(text=f"prefix {text}")


def declare_loop_over_constants(text: str):
    with dsl.ParallelFor(["a", "b"]) as item:
        echo_text(text=item)


@pytest.mark.parametrize(
    "declare_steps",
    [declare_condition, declare_retry, declare_formatted_input, declare_loop_over_constants],
)
def test_rejects_unsupported_features(declare_steps):
    with pytest.raises(UnsupportedFeatureError, match="does not support"):
        parse_pipeline(dsl.pipeline(declare_steps))


def test_resolves_constants_and_fields_of_a_loop_item():
    *_, loop, _, _ = parse_pipeline(build_local_pipeline("skills"))
    item = '{"train": "first", "evaluate": "second", "failed_run_id": "third"}'
    scope = {None: {loop.item_parameter: item}}
    assert [step.resolve_parameters(scope) for step in loop.body] == [
        {"task": "skills", "variant": "first", "failed_run_id": "third"},
        {"task": "skills", "variant": "second"},
    ]


def test_steps_are_ordered_and_only_plan_and_publish_are_uncached():
    steps = iterate_steps(parse_pipeline(build_local_pipeline()))
    cacheable_names = ["sample", "split", "preprocess", "train", "evaluate", "report"]
    expected = [("plan", False), *((name, True) for name in cacheable_names), ("publish", False)]
    assert [(step.name, step.is_cacheable) for step in steps] == expected
