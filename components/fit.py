from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def fit(
    rows: dsl.Input[dsl.Dataset],
    splits: dsl.Input[dsl.Dataset],
    shards: dsl.Input[List[dsl.Dataset]],
    config: str,
    fitted: dsl.Output[dsl.Artifact],
    cache_marker: dsl.Input[dsl.Artifact] = None,
) -> None:
    """Merge the counts of the shards, and fit the encoder."""
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.tasks.classification.config import PreprocessConfig
    from ctrflow.tasks.classification.sharded_preprocessing import write_fitted_encoder

    with write_termination_message():
        write_fitted_encoder(
            Path(rows.path),
            Path(splits.path),
            [Path(shard.path) for shard in shards or ()],
            PreprocessConfig.model_validate_json(config),
            Path(fitted.path),
        )
