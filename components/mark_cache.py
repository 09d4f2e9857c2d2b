from kfp import dsl

from ctrflow.components import step


@step
def mark_cache(marker: dsl.Output[dsl.Artifact]) -> None:
    """Write an artifact that, having no inputs, is cached whenever any shard is.

    KFP's launcher opens the bucket of earlier runs only if the first artifact of an input is in
    it. Without this input, a step fails when the first shard is new and a later one is cached.
    """
    from pathlib import Path

    Path(marker.path).touch()
