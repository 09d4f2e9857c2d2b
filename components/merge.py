from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def merge(
    rows: dsl.Input[dsl.Dataset],
    splits: dsl.Input[dsl.Dataset],
    fitted: dsl.Input[dsl.Artifact],
    shards: dsl.Input[List[dsl.Dataset]],
    encoded: dsl.Output[dsl.Dataset],
    encoder: dsl.Output[dsl.Artifact],
    profile: dsl.Output[dsl.Artifact],
    cache_marker: dsl.Input[dsl.Artifact] = None,
) -> None:
    """Merge the statistics of the encoded shards into the outputs of `preprocess`."""
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.classification.sharded_preprocessing import write_merged_outputs

    with write_termination_message():
        write_merged_outputs(
            Path(rows.path),
            Path(splits.path),
            Path(fitted.path),
            [Path(shard.path) for shard in shards or ()],
            Path(encoded.path),
            Path(encoder.path),
            Path(profile.path),
        )
