"""The part of the DAG from the source to encoded rows, as single tasks or in loops over shards."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from kfp import dsl
from kfp.dsl.pipeline_channel import PipelineArtifactChannel

from ctrflow.components.count import count
from ctrflow.components.divide import divide
from ctrflow.components.encode import encode
from ctrflow.components.fit import fit
from ctrflow.components.mark_cache import mark_cache
from ctrflow.components.merge import merge
from ctrflow.components.preprocess import preprocess
from ctrflow.components.read import read
from ctrflow.components.sample import sample
from ctrflow.components.split import split

Channels = Mapping[str, Any]
AddStep = Callable[..., Channels]
"""Takes a component and its inputs, declares a task, and returns its outputs."""


class CollectedArtifacts(dsl.Collected, PipelineArtifactChannel):  # type: ignore[misc]
    """May enter a loop, where KFP's compiler would declare a plain `Collected` as a parameter."""

    def __init__(self, output: PipelineArtifactChannel) -> None:
        self.output, self.is_artifact_channel = output, True
        PipelineArtifactChannel.__init__(
            self, output.name, output.channel_type, output.task_name, is_artifact_list=True
        )


class DataOutputs(NamedTuple):
    rows: Any
    splits: Any
    encoder: Any
    profile: Any
    train_inputs: Channels


def declare_data_steps(add_step: AddStep, task: str, planned: Channels) -> DataOutputs:
    rows = add_step(sample, task=task, source=planned["source"], config=planned["sample"])["rows"]
    splits = add_step(split, task=task, rows=rows, config=planned["split"])["splits"]
    outputs = add_step(
        preprocess, task=task, rows=rows, splits=splits, config=planned["preprocess"]
    )
    train_inputs = {"encoded": outputs["encoded"]}
    return DataOutputs(rows, splits, outputs["encoder"], outputs["profile"], train_inputs)


def declare_sharded_data_steps(
    add_step: AddStep, task: str, planned: Channels, needs_rows: bool, is_cluster: bool
) -> DataOutputs:
    """Only with `needs_rows` does a task receive the features of all shards.

    KFP's backend cannot loop over artifacts. So each loop declares `read` again, and gets its
    shard's rows from the cache.
    """
    shards = add_step(divide, source=planned["source"])["Output"]
    marker = {"cache_marker": add_step(mark_cache)["marker"]} if is_cluster else {}

    def collect_shards(output: Any) -> Channels:
        return {"shards": CollectedArtifacts(output), **marker}

    def add_sample_step(output: Any) -> Any:
        inputs = {"source": planned["source"], "config": planned["sample"]}
        return add_step(sample, task=task, **inputs, **collect_shards(output))["rows"]

    with dsl.ParallelFor(shards) as shard:
        parsed = add_step(read, shard=shard)
    keys = add_sample_step(parsed["keys"])
    splits = add_step(split, task=task, rows=keys, config=planned["split"])["splits"]

    with dsl.ParallelFor(shards) as shard:
        counted = add_step(count, rows=add_step(read, shard=shard)["rows"], splits=splits)
    fitted = add_step(
        fit,
        rows=keys,
        splits=splits,
        config=planned["preprocess"],
        **collect_shards(counted["counts"]),
    )["fitted"]

    with dsl.ParallelFor(shards) as shard:
        shard_rows = add_step(read, shard=shard)["rows"]
        encoded = add_step(encode, rows=shard_rows, splits=splits, fitted=fitted)
    merged = add_step(
        merge, rows=keys, splits=splits, fitted=fitted, **collect_shards(encoded["statistics"])
    )
    rows = add_sample_step(parsed["rows"]) if needs_rows else None
    train_inputs = {"encoded": merged["encoded"], **collect_shards(encoded["encoded"])}
    return DataOutputs(rows, splits, merged["encoder"], merged["profile"], train_inputs)
