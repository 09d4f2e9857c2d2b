from kfp import dsl

from ctrflow.components import step


@step
def read(shard: str, rows: dsl.Output[dsl.Dataset], keys: dsl.Output[dsl.Dataset]) -> None:
    """Parse the files of one shard, and write its rows and their keys."""
    from pathlib import Path

    from ctrflow.config.data import Source
    from ctrflow.data.shards import write_shard
    from ctrflow.steps.termination import write_termination_message

    with write_termination_message():
        write_shard(Source.model_validate_json(shard), Path(rows.path), Path(keys.path))
