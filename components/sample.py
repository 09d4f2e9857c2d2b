from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def sample(
    task: str,
    source: str,
    config: str,
    rows: dsl.Output[dsl.Dataset],
    shards: dsl.Input[List[dsl.Dataset]] = None,
    cache_marker: dsl.Input[dsl.Artifact] = None,
) -> None:
    """Read the source, or the shards parsed from it, and write the selected rows.

    `cache_marker` is the output of `mark_cache`, and is not read.
    """
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.registry import get_task

    with write_termination_message():
        sample_step = get_task(task).get_sample_step()
        arguments = (
            sample_step.source_class.model_validate_json(source),
            sample_step.config_class.model_validate_json(config),
            Path(rows.path),
        )
        if shards:
            sample_step.write_sample(*arguments, [Path(shard.path) for shard in shards])
        else:
            sample_step.write_sample(*arguments)
