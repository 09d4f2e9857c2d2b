from kfp import dsl

from ctrflow.components import step


@step
def encode(
    rows: dsl.Input[dsl.Dataset],
    splits: dsl.Input[dsl.Dataset],
    fitted: dsl.Input[dsl.Artifact],
    encoded: dsl.Output[dsl.Dataset],
    statistics: dsl.Output[dsl.Dataset],
) -> None:
    """Encode one shard's sampled rows."""
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.classification.sharded_preprocessing import write_encoded_shard

    with write_termination_message():
        artifacts = (rows, splits, fitted, encoded, statistics)
        write_encoded_shard(*(Path(artifact.path) for artifact in artifacts))
