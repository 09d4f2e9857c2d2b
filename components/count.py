from kfp import dsl

from ctrflow.components import step


@step
def count(
    rows: dsl.Input[dsl.Dataset], splits: dsl.Input[dsl.Dataset], counts: dsl.Output[dsl.Dataset]
) -> None:
    """Count the values of one shard's sampled rows."""
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.classification.sharded_preprocessing import write_shard_counts

    with write_termination_message():
        write_shard_counts(Path(rows.path), Path(splits.path), Path(counts.path))
