from typing import List

from kfp import dsl

from ctrflow.components import step


@step
def train(
    task: str,
    variant: str,
    encoded: dsl.Input[dsl.Dataset],
    weights: dsl.Output[dsl.Model],
    scores: dsl.Output[dsl.Dataset],
    failed_run_id: str = "",
    shards: dsl.Input[List[dsl.Dataset]] = None,
    cache_marker: dsl.Input[dsl.Artifact] = None,
) -> None:
    """Train one variant, and score the validation and test splits.

    `failed_run_id` only changes the cache key, so that a recorded failure is not reused.
    """
    from pathlib import Path

    from ctrflow.steps.termination import write_termination_message
    from ctrflow.steps.train import run_training

    with write_termination_message():
        run_training(
            task,
            variant,
            Path(encoded.path),
            Path(weights.path),
            Path(scores.path),
            [Path(shard.path) for shard in shards or ()],
        )
