"""Parse the subset of KFP's pipeline spec that ctrflow's DAGs use, and reject other features."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from google.protobuf.json_format import MessageToDict

from ctrflow.errors import CtrflowError

JsonObject = Mapping[str, Any]
NamedValues = dict[str, Any]
"""A node's inputs or outputs by name. An artifact is a Path or a list of Paths."""
Scope = dict[str | None, NamedValues]
"""A DAG's inputs under the key None, and each finished node's outputs under the node's name."""

FUNCTION_FLAG = "--function_to_execute"
JSON_FIELD_SELECTOR = re.compile(r'parseJson\(string_value\)\["(?P<field>\w+)"\]')
"""The expression that KFP compiles for `item.FIELD` in a loop."""
SUPPORTED_TASK_KEYS = {
    "cachingOptions",
    "componentRef",
    "dependentTasks",
    "inputs",
    "parameterIterator",
    "taskInfo",
}


class UnsupportedFeatureError(CtrflowError):
    """The pipeline spec uses a KFP feature that the local runner does not implement."""

    def __init__(self, task_name: str, feature: str) -> None:
        super().__init__(f"task {task_name}: the local runner does not support {feature}")


@dataclass(frozen=True)
class Reference:
    """The output `name` of the node `producer`, or the DAG's input `name` if `producer` is None."""

    producer: str | None
    name: str
    json_field: str | None = None
    """If set, the value is a JSON object in a string, and only this field is selected."""

    def resolve_value(self, scope: Scope) -> Any:
        value = scope[self.producer][self.name]
        return value if self.json_field is None else json.loads(value)[self.json_field]


@dataclass(frozen=True)
class Constant:
    """A parameter value that is fixed at compile time."""

    value: Any

    def resolve_value(self, scope: Scope) -> Any:
        return self.value


Inputs = dict[str, Reference | Constant]


@dataclass(frozen=True)
class Node:
    """A node of the DAG, which KFP calls a task."""

    name: str
    parameters: Inputs
    artifacts: Inputs

    def resolve_parameters(self, scope: Scope) -> NamedValues:
        return {name: source.resolve_value(scope) for name, source in self.parameters.items()}

    def resolve_artifacts(self, scope: Scope) -> NamedValues:
        return {name: source.resolve_value(scope) for name, source in self.artifacts.items()}


@dataclass(frozen=True)
class Step(Node):
    """A node that runs a Python component."""

    image: str
    command: list[str]
    source_code: str
    """The component's source, which is also an element of `command`."""
    function_name: str
    output_types: dict[str, str]
    """The KFP schema title of each output artifact."""
    is_cacheable: bool


@dataclass(frozen=True)
class Loop(Node):
    """A `dsl.ParallelFor` group."""

    items_parameter: str
    """The name of the parameter that holds the list of items."""
    item_parameter: str
    """The name of the parameter that passes one item to `body`."""
    body: list[Node]
    collected_outputs: dict[str, Reference]


def parse_pipeline(pipeline: Any) -> list[Node]:
    """Return the top-level nodes of a compiled pipeline in topological order."""
    spec = MessageToDict(pipeline.pipeline_spec)
    return list(_parse_dag(spec, spec["root"]["dag"], is_loop_body=False))


def iterate_steps(nodes: Sequence[Node]) -> Iterator[Step]:
    """Yield the steps of `nodes` in order, including those inside loops."""
    for node in nodes:
        if isinstance(node, Loop):
            yield from iterate_steps(node.body)
        elif isinstance(node, Step):
            yield node


def _parse_dag(spec: JsonObject, dag: JsonObject, is_loop_body: bool) -> Iterator[Node]:
    tasks = dag["tasks"]
    dependencies = {name: task.get("dependentTasks", ()) for name, task in tasks.items()}
    for name in TopologicalSorter(dependencies).static_order():
        task = tasks[name]
        if unsupported_keys := task.keys() - SUPPORTED_TASK_KEYS:
            raise UnsupportedFeatureError(name, ", ".join(sorted(unsupported_keys)))
        component = spec["components"][task["componentRef"]["name"]]
        if "executorLabel" in component:
            yield _parse_step(spec, name, task, component)
        elif is_loop_body:
            raise UnsupportedFeatureError(name, "nested groups")
        else:
            yield _parse_loop(spec, name, task, component)


def _parse_step(spec: JsonObject, name: str, task: JsonObject, component: JsonObject) -> Step:
    executor = spec["deploymentSpec"]["executors"][component["executorLabel"]]
    container = executor.get("container", {})
    arguments = container.get("args", [])
    if FUNCTION_FLAG not in arguments:
        raise UnsupportedFeatureError(name, "components other than Python components")
    outputs = component.get("outputDefinitions", {}).get("artifacts", {})
    return Step(
        name,
        parameters=_parse_inputs(name, task, "parameters"),
        artifacts=_parse_inputs(name, task, "artifacts"),
        image=container["image"],
        command=container["command"] + arguments,
        source_code=container["command"][-1],
        function_name=arguments[arguments.index(FUNCTION_FLAG) + 1],
        output_types={key: value["artifactType"]["schemaTitle"] for key, value in outputs.items()},
        is_cacheable=task.get("cachingOptions", {}).get("enableCache", False),
    )


def _parse_loop(spec: JsonObject, name: str, task: JsonObject, component: JsonObject) -> Loop:
    iterator = task.get("parameterIterator")
    if not iterator or "inputParameter" not in iterator["items"]:
        raise UnsupportedFeatureError(name, "groups other than a ParallelFor over a parameter")
    outputs = component["dag"].get("outputs", {})
    if "parameters" in outputs:
        raise UnsupportedFeatureError(name, "collected parameters")
    return Loop(
        name,
        parameters=_parse_inputs(name, task, "parameters"),
        artifacts=_parse_inputs(name, task, "artifacts"),
        items_parameter=iterator["items"]["inputParameter"],
        item_parameter=iterator["itemInput"],
        body=list(_parse_dag(spec, component["dag"], is_loop_body=True)),
        collected_outputs={
            key: Reference(selector["producerSubtask"], selector["outputArtifactKey"])
            for key, output in outputs.get("artifacts", {}).items()
            for selector in output["artifactSelectors"]
        },
    )


def _parse_inputs(task_name: str, task: JsonObject, input_type: str) -> Inputs:
    inputs = task.get("inputs", {}).get(input_type, {})
    return {name: _parse_input(task_name, source) for name, source in inputs.items()}


def _parse_input(task_name: str, source: JsonObject) -> Reference | Constant:
    match source:
        case {"parameterExpressionSelector": expression}:
            selector = JSON_FIELD_SELECTOR.fullmatch(expression)
            if selector and "componentInputParameter" in source:
                return Reference(None, source["componentInputParameter"], selector["field"])
        case {"componentInputParameter": name} | {"componentInputArtifact": name}:
            return Reference(None, name)
        case {"taskOutputParameter": output}:
            return Reference(output["producerTask"], output["outputParameterKey"])
        case {"taskOutputArtifact": output}:
            return Reference(output["producerTask"], output["outputArtifactKey"])
        case {"runtimeValue": {"constant": value}} if "{{$" not in str(value):  # No placeholder.
            return Constant(value)
    raise UnsupportedFeatureError(task_name, f"the input {json.dumps(source)}")
